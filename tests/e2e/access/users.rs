//! Two namespaces under one operator that is behind a Service, and users who log in in different ways.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::common::{merged, stdout, text, until};
use crate::lab::{Lab, state};
use crate::system::{System, command};

pub struct Campus {
    /// It is cleaned up first, since the other has the operator.
    pub second: Lab,
    pub first: Lab,
}

pub enum Login {
    Certificate,
    Token,
    Plugin,
}

pub struct User {
    pub name: String,
    /// As the API server knows them.
    pub subject: String,
    pub kubeconfig: PathBuf,
}

/// No node runs the Pod. It only gives the API server the operator's address, and nothing resolves the Service's name.
fn expose(lab: &Lab) {
    let (host, port) = lab.address.split_once(':').unwrap();
    let security = json!({
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({"name": "operator", "image": "none", "securityContext": security});
    let metadata = json!({"name": "grid"});
    until("there is a service account", || !lab.get("serviceaccount/default").is_null());
    let pod = json!({"schedulerName": "none", "containers": [container]});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}));
    let status = json!({"status": {"podIP": host, "podIPs": [{"ip": host}]}});
    lab.kubectl(&["patch", "pod/grid", "--subresource=status", "--type=merge", "-p", &status.to_string()]);
    let address = json!({"ip": host, "targetRef": {"kind": "Pod", "namespace": lab.name, "name": "grid"}});
    let subsets = json!([{"addresses": [address], "ports": [{"port": port.parse::<u16>().unwrap()}]}]);
    lab.apply(&json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets}));
    let service = json!({"ports": [{"port": 8377}]});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}));
    lab.kubectl(&[
        "create",
        "role",
        "proxy",
        "--verb=get,create",
        "--resource=services/proxy",
        "--resource-name=https:grid:8377",
    ]);
    lab.kubectl(&["create", "rolebinding", "proxy", "--role=proxy", "--group=system:authenticated"]);
    let probe = format!("/api/v1/namespaces/{}/services/https:grid:8377/proxy/healthz", lab.name);
    until("the Service has its endpoint", || lab.try_kubectl(&["get", "--raw", &probe], "").status.success());
}

impl Campus {
    pub fn new(name: &str) -> Self {
        let (mut first, mut second) = (System::Local.lab(name), Lab::on(&format!("{name}-next"), &[]));
        [&mut first, &mut second].into_iter().for_each(Lab::kill_operator);
        let url = format!("http://grid.{}.svc:8377", first.name);
        first.flags.extend(["--advertise", url.leak(), "-n", second.name.clone().leak()]);
        first.start_operator();
        expose(&first);
        for lab in [&first, &second] {
            for (role, verbs) in [("viewer", "get,list,watch"), ("editor", "get,list,watch,create,update,patch,delete")]
            {
                lab.kubectl(&["create", "role", role, "--verb", verbs, "--resource=sweeps,backendpools"]);
            }
        }
        Self { second, first }
    }

    pub fn close_proxy(&self) {
        self.first.kubectl(&["delete", "rolebinding/proxy"]);
    }

    fn certificate(&self, name: &str) -> Value {
        let [key, certificate] = ["key", "crt"].map(|kind| self.first.scratch.path(&format!("{name}.{kind}")));
        let mut openssl = Command::new("openssl");
        openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split(' '));
        openssl.args("-CA ca.crt -CAkey ca.key -addext basicConstraints=critical,CA:FALSE".split(' '));
        openssl.args(["-subj", &format!("/CN={name}"), "-keyout"]).arg(&key).arg("-out").arg(&certificate);
        stdout(openssl.current_dir(state().join("kube")).output().unwrap());
        json!({"client-certificate": certificate, "client-key": key})
    }

    pub fn user(&self, name: &str, login: Login) -> User {
        let account = format!("system:serviceaccount:{}:{name}", self.first.name);
        let token = || {
            self.first.kubectl(&["create", "serviceaccount", name]);
            self.first.kubectl(&["create", "token", name]).trim().to_string()
        };
        let (subject, login) = match login {
            Login::Certificate => (name.into(), self.certificate(name)),
            Login::Token => (account, json!({"token": token()})),
            Login::Plugin => {
                let version = json!({"apiVersion": "client.authentication.k8s.io/v1"});
                let answer = merged(version.clone(), json!({"kind": "ExecCredential", "status": {"token": token()}}));
                let plugin =
                    json!({"command": "printf", "args": ["%s", answer.to_string()], "interactiveMode": "Never"});
                (account, json!({"exec": merged(version, plugin)}))
            }
        };
        let admin: Value = serde_json::from_str(&command("kubectl", &["config", "view", "-o", "json"])).unwrap();
        let kubeconfig = self.first.scratch.path(&format!("{name}.kubeconfig"));
        let users = json!({"users": [{"name": admin["users"][0]["name"], "user": login}]});
        fs::write(&kubeconfig, merged(admin, users).to_string()).unwrap();
        User { name: name.into(), subject, kubeconfig }
    }
}

impl Drop for Campus {
    fn drop(&mut self) {
        self.second.try_kubectl(&["delete", "sweeps,backendpools", "--all", "--timeout=60s"], "");
    }
}

impl User {
    fn await_answer(&self, lab: &Lab, allowed: bool) {
        let question = ["auth", "can-i", "get", "sweeps", "--as", &self.subject];
        until("the role has taken effect", || lab.try_kubectl(&question, "").status.success() == allowed);
    }

    pub fn grant(&self, lab: &Lab, role: &str) {
        lab.kubectl(&[
            "create",
            "rolebinding",
            &format!("{}-{role}", self.name),
            "--role",
            role,
            "--user",
            &self.subject,
        ]);
        self.await_answer(lab, true);
    }

    pub fn revoke(&self, lab: &Lab, role: &str) {
        lab.kubectl(&["delete", "rolebinding", &format!("{}-{role}", self.name)]);
        self.await_answer(lab, false);
    }

    pub fn runs(&self, lab: &Lab, args: &[&str]) -> Output {
        lab.command(args).env("KUBECONFIG", &self.kubeconfig).output().unwrap()
    }

    #[track_caller]
    pub fn does(&self, lab: &Lab, args: &[&str]) -> String {
        stdout(self.runs(lab, args))
    }

    /// Returns all that it says, which has nothing of the results.
    #[track_caller]
    pub fn is_refused(&self, lab: &Lab, args: &[&str]) -> String {
        let output = self.runs(lab, args);
        assert_eq!((output.status.code(), text(&output.stdout)), (Some(1), String::new()), "{args:?}");
        text(&output.stderr)
    }
}
