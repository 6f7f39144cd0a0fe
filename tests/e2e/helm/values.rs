//! What the chart makes of its values, with no operator started.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use super::release::{CHART, Release, helm, render};
use crate::common::{assert_says, feed, stdout, text, until};
use crate::lab::manifest_of;
use crate::parts::need;
use crate::system::System::Local;

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

/// An operator for the whole cluster would take up other tests' Sweeps, so only its rights are tried.
#[test]
fn by_default_the_operator_has_everywhere_the_rights_that_it_has_in_a_listed_namespace() {
    let release = Release::new("helm-rbac", &[Local]);
    let (lab, name) = (&release.lab, &release.name);
    let account = format!("--as=system:serviceaccount:{name}:{name}");
    let can = |args: &[&str]| text(&lab.try_kubectl(&[&["auth", "can-i", &account], args].concat(), "").stdout);
    let rights = |namespace| -> BTreeSet<Vec<String>> {
        let words = |line: &str| line.split_whitespace().map(String::from).collect();
        can(&["--list", "-n", namespace]).lines().map(words).collect()
    };
    let change = |verb, values: Value| {
        let mut objects = render(name, &values);
        objects.retain(|object| object["kind"].as_str().unwrap().contains("Role"));
        stdout(feed(Command::new("kubectl").args([verb, "-f", "-"]), &manifest_of(&objects)));
    };
    let (none, listed) = (rights("default"), json!({"namespaces": [lab.name]}));
    change("apply", listed.clone());
    until("the Role counts", || can(&["watch", "sweeps"]).starts_with("yes"));
    let needed = rights(&lab.name);
    assert_eq!(rights("default"), none);
    change("delete", listed);

    change("apply", json!({}));
    until("the ClusterRole counts", || can(&["watch", "sweeps", "--all-namespaces"]).starts_with("yes"));
    assert_eq!(rights("default"), needed);
    for [verb, resource] in [["delete", "sweeps"], ["create", "pods"], ["update", "leases"], ["list", "nodes"]] {
        assert!(can(&[verb, resource]).starts_with("no"), "{verb} {resource}");
    }
    change("delete", json!({}));
}

#[test]
fn each_value_reaches_its_place() {
    need(&["helm"]);
    stdout(helm(&["lint", "--strict", CHART], &json!({})));
    let plain = render("sweepgrid", &json!({}));
    assert_eq!([of_kind(&plain, "CustomResourceDefinition").len(), of_kind(&plain, "ServiceMonitor").len()], [4, 0]);
    let args = of_kind(&plain, "Deployment")[0]["spec"]["template"]["spec"]["containers"][0]["args"].to_string();
    assert!(!json!(plain).to_string().contains("system:authenticated"));
    assert!(!args.contains("--allow") && !args.contains("--namespace"), "{args}");

    let values = json!({
        "image": {"repository": "example.org/sweepgrid", "tag": "next", "pullPolicy": "Always"},
        "imagePullSecrets": [{"name": "pull"}], "helperImage": "helper:1", "leaseSeconds": 40,
        "allowLocal": true, "allowAmbientCredentials": true, "log": {"format": "text", "filter": "debug"},
        "store": {"volume": {"size": "1Ti", "storageClass": "nfs", "accessMode": "ReadWriteMany"}},
        "rbac": {"aggregate": false, "proxySubjects": [{"kind": "Group", "name": "physics"}]},
        "serviceAccount": {"annotations": {"role": "arn"}}, "runAsUser": null,
        "serviceMonitor": {"enabled": true, "interval": "1m", "labels": {"release": "prometheus"}},
        "resources": {"limits": {"memory": "2Gi"}}, "env": [{"name": "TZ", "value": "UTC"}], "podAnnotations": {"a": "b"},
        "nodeSelector": {"disk": "ssd"}, "tolerations": [{"operator": "Exists"}], "priorityClassName": "high",
    });
    let objects = render("sweepgrid", &values);
    let one = |kind| of_kind(&objects, kind)[0];
    let template = &one("Deployment")["spec"]["template"];
    let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
    for flag in
        ["helper-image=helper:1", "lease-seconds=40", "allow-local", "allow-ambient-credentials", "log-format=text"]
    {
        assert_says(&container["args"], &format!("\"--{flag}\""));
    }
    for field in ["imagePullSecrets", "nodeSelector", "tolerations", "priorityClassName"] {
        assert_eq!(pod[field], values[field]);
    }
    let (claim, monitor) = (&one("PersistentVolumeClaim")["spec"], one("ServiceMonitor"));
    for (found, wanted) in [
        (&container["image"], "example.org/sweepgrid:next"),
        (&container["imagePullPolicy"], "Always"),
        (&container["env"][1]["value"], "debug"),
        (&container["env"][2]["name"], "TZ"),
        (&container["resources"]["limits"]["memory"], "2Gi"),
        (&template["metadata"]["annotations"]["a"], "b"),
        (&one("ServiceAccount")["metadata"]["annotations"]["role"], "arn"),
        (&claim["resources"]["requests"]["storage"], "1Ti"),
        (&claim["storageClassName"], "nfs"),
        (&claim["accessModes"][0], "ReadWriteMany"),
        (&monitor["metadata"]["labels"]["release"], "prometheus"),
        (&monitor["spec"]["endpoints"][0]["interval"], "1m"),
        (&monitor["spec"]["endpoints"][0]["port"], one("Service")["spec"]["ports"][1]["name"].as_str().unwrap()),
        (&of_kind(&objects, "RoleBinding")[1]["subjects"][0]["name"], "physics"),
    ] {
        assert_eq!(found, wanted);
    }
    assert!(pod["securityContext"]["runAsUser"].is_null() && pod["affinity"]["podAffinity"].is_null());
    assert_eq!(of_kind(&objects, "ClusterRole").len(), 1);

    let own = render("sweepgrid", &json!({"store": {"volume": {"existingClaim": "mine"}}, "crds": {"install": false}}));
    assert!(of_kind(&own, "PersistentVolumeClaim").is_empty() && of_kind(&own, "CustomResourceDefinition").is_empty());
    assert_says(of_kind(&own, "Deployment")[0], r#""claimName":"mine""#);

    let store = json!({"s3": {"url": "s3://b"}, "moveFrom": "volume", "restore": ["a1"], "setAside": ["b2"]});
    let moving = render("sweepgrid", &json!({"store": store, "fallbackPort": null}));
    let deployment = of_kind(&moving, "Deployment")[0].to_string();
    for words in ["--move-store-from=/var/lib/sweepgrid/store", "--restore=a1", "--set-aside=b2", "claimName"] {
        assert_says(&deployment, words);
    }
    assert!(!deployment.contains("10250") && of_kind(&moving, "PersistentVolumeClaim").len() == 1);
    let on_openshift = stdout(helm(
        &["template", CHART, "--api-versions=security.openshift.io/v1"],
        &json!({"crds": {"install": false}}),
    ));
    assert!(!on_openshift.contains("65532"));
}

#[test]
fn values_that_make_no_sense_are_refused() {
    need(&["helm"]);
    for (values, words) in [
        (json!({"replica": 2}), "replica"),
        (json!({"namespaces": ["Physics"]}), "namespaces"),
        (json!({"store": {"moveFrom": "volume"}}), "present place"),
        (json!({"runAsUser": 0}), "runAsUser"),
        (json!({"store": {"s3": {"url": "https://bucket"}}}), "url"),
        (json!({"store": {"s3": {"secretName": "s3"}}}), "set store.s3.url"),
        (json!({"store": {"s3": {"url": "s3://b"}, "volume": {"existingClaim": "c"}}}), "name two stores"),
    ] {
        let output = helm(&["template", CHART], &values);
        assert!(!output.status.success(), "{values}");
        assert_says(text(&output.stderr), words);
    }
}
