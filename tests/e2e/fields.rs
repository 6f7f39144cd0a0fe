//! Fields and flags that show in no other test.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::common::{SWEEPGRID, assert_says, merged, object, stdout};
use crate::lab::{Lab, condition};
use crate::system::System::{Libvirt, Local};

#[test]
fn a_job_gets_the_operators_address_and_helper_image_and_every_field_of_its_claims_and_tolerations() {
    let mut lab = Lab::on("podspec", &[]);
    lab.kill_operator();
    lab.flags.extend(["--advertise", "http://10.200.0.1:9", "--helper-image", "localhost/helper:7"]);
    lab.start_operator();
    let tolerations =
        json!([{"key": "spot", "operator": "Equal", "value": "yes", "effect": "NoExecute", "tolerationSeconds": 30}]);
    let claims = json!([{"name": "genomes", "mountPath": "/data", "readOnly": true}]);
    // With no Kueue, its Job never gets a pod.
    let spec =
        json!({"image": "localhost/tools:1", "queueName": "never", "tolerations": tolerations, "claims": claims});
    lab.apply(&object("BackendPool", "node", json!({"kubernetes": spec})));
    lab.sweep(1, "true", json!({}));
    lab.status_when("backendpool/node", "waits", |status| status["waitReason"].is_string());

    let pod = &lab.get("jobs")["items"][0]["spec"]["template"]["spec"];
    assert_eq!((&pod["tolerations"], &pod["initContainers"][0]["image"]), (&tolerations, &json!("localhost/helper:7")));
    assert_says(&pod["containers"][0]["env"], "https://10.200.0.1:9/");
    assert_says(&pod["volumes"], r#""claimName":"genomes""#);
    let mounts = pod["containers"][0]["volumeMounts"].as_array().unwrap();
    assert!(mounts.iter().any(|mount| mount["mountPath"] == "/data" && mount["readOnly"] == true), "{mounts:?}");
}

#[test]
#[ignore = "needs the part libvirt, which hack/test --all starts"]
fn the_hypervisor_is_asked_for_the_storage_pool_disk_network_and_uri_that_a_pool_names() {
    let lab = Lab::on("virsh", &[Libvirt]);
    let cloud = Cloud::new(&lab, "libvirt-hosts", json!({"libvirt": {"storagePool": "absent"}}));
    for (field, value) in [("storagePool", "absent"), ("disk", "64Mi"), ("network", "absent")] {
        let mut libvirt = json!({"storagePool": null, "disk": null, "network": null});
        libvirt[field] = value.into();
        lab.patch(&cloud.pool(), json!({"workers": {"min": 1, "libvirt": libvirt}}));
        lab.status_when(&cloud.pool(), &format!("blames {field}"), |status| {
            condition(status, "Ready")["message"].to_string().contains(&format!("libvirt.{field}"))
        });
    }
    // The storage pool `default` is the system's, and the user's own session has none.
    lab.patch(&cloud.pool(), json!({"workers": {"libvirt": {"network": null, "uri": "qemu:///session"}}}));
    lab.status_when(&cloud.pool(), "asks the session", |status| {
        condition(status, "Ready")["message"].to_string().contains("libvirt.storagePool")
    });
}

#[test]
fn a_kubeconfig_and_a_context_choose_the_cluster_and_the_namespace() {
    let lab = Lab::on("context", &[]);
    lab.local_pool("here", json!({}));
    lab.succeeded(&lab.sweep(1, "true", json!({})));
    let mut config: Value = serde_json::from_str(&lab.kubectl(&["config", "view", "--flatten", "-o", "json"])).unwrap();
    let ours = merged(config["contexts"][0].clone(), json!({"name": "ours", "context": {"namespace": lab.name}}));
    config["contexts"].as_array_mut().unwrap().push(ours);
    fs::write(lab.scratch.path("config"), config.to_string()).unwrap();

    let results = |flags: &[&str]| {
        let mut command = Command::new(SWEEPGRID);
        command
            .args(["results", &lab.name, "--kubeconfig"])
            .arg(lab.scratch.path("config"))
            .args(flags)
            .output()
            .unwrap()
    };
    assert_says(stdout(results(&["--context", "ours"])), "Succeeded");
    assert_eq!(results(&[]).status.code(), Some(2));
}

#[test]
fn the_gpu_limit_holds_beside_that_of_a_job() {
    let lab = Local.lab("gpu-limit");
    lab.local_pool(
        "local",
        json!({"limits": {"gpu": 2, "gpuPerJob": 4}, "env": [{"name": "CUDA_VISIBLE_DEVICES", "value": "0,1"}]}),
    );
    let sweep = lab.sweep(4, "true", json!({"task": {"resources": {"gpu": 3}}}));
    lab.until_says(&sweep, "WaitingForPool", "needs 3 GPUs, and the pool's limits.gpu is 2");
    let script = r#"mkdir "$SCRATCH/taken" && sleep 0.3 && rmdir "$SCRATCH/taken""#;
    lab.succeeded(&lab.sweep(4, script, json!({"task": {"resources": {"gpu": 2}, "retries": 0}})));
}
