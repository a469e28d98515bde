use base64::{Engine, prelude::BASE64_STANDARD};
use harness::pki::node_request;
use proptest::prelude::*;
use rcgen::{CertificateParams, CustomExtension, DistinguishedName, DnType, KeyPair};
use serde_json::json;

use super::{join_request, requested_node};
use crate::model::{JoinStage, NO_NODE};
use crate::scene::seeded;

const NAME: &str = "[a-z][a-z0-9-]{0,252}";

/// The DER of a request with this subject, and with `extension` as the content of an extension.
fn der(subject: &[(DnType, &str)], extension: &str) -> Vec<u8> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    for (kind, text) in subject {
        params.distinguished_name.push(kind.clone(), *text);
    }
    params.custom_extensions = vec![CustomExtension::from_oid_content(
        &[2, 999],
        extension.into(),
    )];
    let request = params.serialize_request(&KeyPair::generate().unwrap());
    request.unwrap().der().to_vec()
}

fn pem(der: &[u8]) -> String {
    let body = BASE64_STANDARD.encode(der);
    format!("-----BEGIN CERTIFICATE REQUEST-----\n{body}\n-----END CERTIFICATE REQUEST-----\n")
}

fn node_in(der: &[u8]) -> Option<String> {
    requested_node(pem(der).as_bytes())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_node_is_read_from_a_kubelet_s_request(name in NAME) {
        prop_assert_eq!(requested_node(node_request(&name).0.as_bytes()), Some(name));
    }

    #[test]
    fn only_the_subject_s_common_name_counts(name in NAME, decoy in NAME) {
        let (node, decoy) = (format!("system:node:{name}"), format!("system:node:{decoy}"));
        let unit = (DnType::OrganizationalUnitName, decoy.as_str());
        prop_assert_eq!(node_in(&der(&[unit.clone(), (DnType::CommonName, &node)], &decoy)), Some(name));
        prop_assert_eq!(node_in(&der(&[unit, (DnType::CommonName, "someone")], &decoy)), None);
        prop_assert_eq!(node_in(&der(&[(DnType::CommonName, &format!("x{node}"))], &decoy)), None);
        prop_assert_eq!(node_in(&der(&[], &decoy)), None);
    }

    #[test]
    fn a_request_that_could_be_read_in_two_ways_names_no_node(first in NAME, second in NAME) {
        let blocks = node_request(&first).0 + &node_request(&second).0;
        prop_assert_eq!(requested_node(blocks.as_bytes()), None);
        let (first, second) = (format!("system:node:{first}"), format!("system:node:{second}"));
        let names = [(DnType::CommonName, first.as_str()), (DnType::CustomDnType(vec![2, 5, 4, 3]), &second)];
        prop_assert_eq!(node_in(&der(&names, "")), None);
    }

    #[test]
    fn a_name_that_no_node_can_have_is_not_taken_for_one(before in "[a-z]{0,9}", odd in "[^a-z0-9.-]", after in "[a-z]{0,9}") {
        let name = format!("system:node:{before}{odd}{after}");
        prop_assert_eq!(node_in(&der(&[(DnType::CommonName, &name)], "")), None);
    }

    #[test]
    fn a_damaged_request_causes_no_panic(place: prop::sample::Index, junk: Vec<u8>) {
        let mut der = der(&[(DnType::CommonName, "system:node:vm")], "");
        let place = place.index(der.len());
        prop_assert_eq!(node_in(&der[..place]), None);
        prop_assert_eq!((node_in(&junk), requested_node(&junk)), (None, None));
        der.iter_mut().skip(place).zip(junk.iter().take(4)).for_each(|(byte, junk)| *byte = *junk);
        prop_assert!(node_in(&der).is_none_or(|name| super::is_node_name(&name)));
    }
}

#[test]
#[rustfmt::skip]
fn a_csr_is_a_join_request_unless_it_is_a_renewal() {
    let (good, own) = (node_request("vm").0, "system:bootstrap:zzaaaa");
    let dotted = node_request("aks-general.computeoptimized-x7k2p").0;
    let tokenish = node_request("abcdef.0123456789abcdef").0;
    let with = |condition: &str| json!({"conditions": [{"type": condition}]});
    for (name, user, request, status, expected) in [
        ("pending", own, good.as_str(), json!({}), Some(("vm", JoinStage::CsrPending))),
        ("approved, and not signed yet", own, &good, with("Approved"), Some(("vm", JoinStage::CsrPending))),
        ("denied", own, &good, with("Denied"), Some(("vm", JoinStage::CsrDenied))),
        ("issued", own, &good, json!({"certificate": "eA=="}), Some(("vm", JoinStage::Issued))),
        ("unreadable, and still a use of the token", own, "junk", json!({}), Some((NO_NODE, JoinStage::CsrPending))),
        ("of a pool with a dot in its name", own, &dotted, json!({}), Some(("aks-general.computeoptimized-x7k2p", JoinStage::CsrPending))),
        ("named like a token", own, &tokenish, json!({}), Some(("[redacted]", JoinStage::CsrPending))),
        ("a certificate renewal", "system:node:vm", &good, json!({}), None),
        ("a user who only looks like a token", "system:bootstrap:\u{1b}[2J", &good, json!({}), Some(("vm", JoinStage::CsrPending))),
    ] {
        let spec = json!({"username": user, "request": BASE64_STANDARD.encode(request)});
        let csr = serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status}));
        let read = join_request(csr.unwrap());
        assert_eq!(read.as_ref().map(|it| (it.node.as_str(), it.stage)), expected, "{name}");
        assert!(read.is_none_or(|it| it.token_id == if user == own { "zzaaaa" } else { "" }), "{name}");
    }
}
