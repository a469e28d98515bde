//! The wirings of `docs/install.md`, as printed there, with Karpenter's real chart.

use std::process::Command;

use harness::aks::SECRETS;
use harness::api::{decode, text};
use harness::karpenter::{Karpenter, VARIABLE};
use harness::process::{Outcome, output};
use harness::world::World;
use harness::{eventually, outside_data, project, tools};
use regex_lite::Regex;
use serde_json::{Value, json};

use super::{helm, install, object};
use crate::world;

/// The first block of code in this `language` under the `heading`.
fn example(heading: &str, language: &str) -> String {
    let page = std::fs::read_to_string(project("docs/install.md")).unwrap();
    let (_, section) = page.split_once(&format!("### {heading}\n")).unwrap();
    let (_, block) = section.split_once(&format!("```{language}\n")).unwrap();
    block.split_once("```").unwrap().0.to_owned()
}

fn parsed(yaml: &str) -> Value {
    serde_json::from_str(
        &Outcome::of(tools::command("yq").arg("-ojson"), yaml)
            .exits(0)
            .stdout,
    )
    .unwrap()
}

fn karpenter(world: &World, values: &Value, flags: &str) -> Value {
    let chart = outside_data("karpenter/chart").expect("HARNESS_OUTSIDE_DATA is set");
    let values = world.file(&values.to_string());
    let command = format!(
        "template karpenter {} -n kube-system -f {}{flags}",
        chart.display(),
        values.display()
    );
    object("Deployment", &helm(&command).exits(0).stdout)
}

#[test]
#[ignore = "needs Karpenter's chart in HARNESS_OUTSIDE_DATA"]
fn each_wiring_changes_just_the_token_s_variable() {
    let world = world();
    let with = |entry: Value| json!({"controller": {"env": [{"name": "CLUSTER_NAME", "value": "my-cluster"}, entry]}});
    let mut expected = karpenter(&world, &with(json!({"name": VARIABLE, "value": "x"})), "");
    let variables = expected["spec"]["template"]["spec"]["containers"][0]["env"]
        .as_array_mut()
        .unwrap();
    *variables
        .iter_mut()
        .find(|variable| variable["name"] == VARIABLE)
        .unwrap() = Karpenter::wired().pod()["containers"][0]["env"][0].take();

    // With colons, an object of HCL is one of YAML.
    let inline = example("Terraform with inline values", "hcl");
    let inline = inline
        .trim()
        .strip_prefix("values = [yamlencode(")
        .unwrap()
        .strip_suffix(")]")
        .unwrap();
    for (way, values) in [
        ("Helm", parsed(&example("Helm values", "yaml"))),
        ("Terraform", parsed(&inline.replace(" = ", ": "))),
    ] {
        assert_eq!(karpenter(&world, &values, ""), expected, "{way}");
    }

    let list = example("Terraform with a set list", "hcl");
    let entry = Regex::new(r#"name = "(.+)", value = "(.+)""#).unwrap();
    let flags = entry
        .captures_iter(&list)
        .fold(String::new(), |flags, entry| {
            flags + " --set " + &entry[1] + "=" + &entry[2]
        });
    assert_eq!(
        karpenter(&world, &with(json!({"name": VARIABLE})), &flags),
        expected
    );
}

#[test]
#[ignore = "needs Karpenter's chart in HARNESS_OUTSIDE_DATA"]
fn the_commands_wire_a_release_and_leave_no_file_with_its_token() {
    let world = world();
    let chart = outside_data("karpenter/chart").expect("HARNESS_OUTSIDE_DATA is set");
    let (token, name) = (
        world.add_token(),
        json!({"name": "CLUSTER_NAME", "value": "mine"}),
    );
    let values =
        json!({"replicas": 0, "controller": {"env": [{"name": VARIABLE, "value": token}, name]}});
    let helm = |arguments: &str| output(world.tool("helm").args(arguments.split(' ')));
    helm(&format!(
        "install karpenter {} -n kube-system --skip-crds -f {}",
        chart.display(),
        world.file(&values.to_string()).display()
    ));

    let folder = harness::process::scratch();
    output(
        Command::new("/bin/sh")
            .args(["-c", &example("Helm values", "sh")])
            .env(
                "PATH",
                format!("{}:/usr/bin:/bin", tools::folder().display()),
            )
            .env("HOME", &world.folder)
            .env("KUBECONFIG", world.kubeconfig())
            .env("KARPENTER_CHART", &chart)
            .env("KARPENTER_VERSION", "1.10.2")
            .current_dir(&folder),
    );
    let path = "/apis/apps/v1/namespaces/kube-system/deployments/karpenter";
    let mut deployment = Karpenter(world.api.get(path).unwrap());
    let variables = deployment.pod()["containers"][0]["env"].take();
    let wired = Karpenter::wired().pod()["containers"][0]["env"][0].take();
    assert!(variables.as_array().unwrap().ends_with(&[name, wired]));
    assert!(!variables.to_string().contains(&token));
    for file in std::fs::read_dir(folder).unwrap() {
        let content = std::fs::read_to_string(file.unwrap().path()).unwrap();
        assert!(!content.contains(&token));
    }
    helm("uninstall karpenter -n kube-system");
}

#[test]
#[ignore = "needs Karpenter's chart in HARNESS_OUTSIDE_DATA"]
fn a_secret_that_terraform_wrote_is_adopted() {
    let world = world();
    let secret = parsed(&example("A Secret that Terraform writes", "yaml"))["secret"].take();
    let (name, key, old) = (
        text(&secret["name"]),
        text(&secret["key"]),
        world.add_token(),
    );
    let written = json!({"metadata": {"name": name}, "stringData": {&key: old, "OTHER": "kept"}});
    world
        .api
        .create(&format!("{SECRETS}?fieldManager=Terraform"), &written);
    let values = json!({"replicas": 1, "serviceAccount": {"name": "default"}, "controller": {"envFrom": [{"secretRef": {"name": name}}]}});
    world.start_karpenter(Karpenter(karpenter(&world, &values, "")));
    assert_eq!(world.held(), old);

    let user = json!({"token": install(&world, &format!("secret.name={name},secret.key={key}"))});
    let _operator = world.start(&mut world.command_as(
        &user,
        &[
            "run",
            "--only=keeper",
            "--secret-name",
            &name,
            "--secret-key",
            &key,
        ],
    ));
    let own = eventually("Karpenter holds an own token", || {
        Some(world.held()).filter(|token| token.starts_with("zz"))
    });
    assert!(world.joins(&own));
    assert_eq!(
        decode(&world.api.get(&format!("{SECRETS}/{name}")).unwrap()["data"]["OTHER"]).unwrap(),
        "kept"
    );
}
