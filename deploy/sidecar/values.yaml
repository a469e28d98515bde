# Values for Karpenter's own chart. They add joinkeeper's keeper to its pod; set the image below first.
# joinkeeper's chart with `--set mode=sidecar` grants its rights and runs the diagnosis. Give both the same source,
# restart and token ages.
controller:
  sidecarContainer:
    # A plain container: as an init container it would evict its own pod for ever.
    # It has no readiness probe: an unready sidecar makes Karpenter's budget refuse every eviction.
    - name: joinkeeper
      image: joinkeeper:0.2.0
      args: [run, --only=keeper]
      env:
        - name: JOINKEEPER_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        # Its own pod goes last. On the host network, the host name would be the node's.
        - name: HOSTNAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
      ports:
        - name: joinkeeper
          containerPort: 9810
      livenessProbe:
        httpGet:
          path: /healthz
          port: joinkeeper
        periodSeconds: 30
        timeoutSeconds: 5
      resources:
        requests:
          cpu: 5m
          memory: 24Mi
        limits:
          memory: 96Mi
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        seccompProfile:
          type: RuntimeDefault
        capabilities:
          drop: [ALL]
