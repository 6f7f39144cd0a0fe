//! A Prometheus server of one test's own.

use std::fs::{self, File};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::common::until;
use crate::lab::Lab;
use crate::system::command;

pub struct Prometheus {
    server: Child,
    url: String,
}

impl Prometheus {
    /// It listens on the operator's port, at another address.
    pub fn scraping(lab: &Lab) -> Self {
        let job = json!({"job_name": "sweepgrid", "scrape_interval": "1s", "static_configs": [{"targets": [lab.metrics_address]}]});
        fs::write(lab.scratch.path("prometheus.yaml"), json!({"scrape_configs": [job]}).to_string()).unwrap();
        let address = format!("127.0.0.1:{}", lab.address.split_once(':').unwrap().1);
        let mut server = Command::new("prometheus");
        server.args(["--config.file=prometheus.yaml", "--storage.tsdb.path=tsdb", "--web.listen-address", &address]);
        server.current_dir(lab.scratch.path("")).stderr(File::create(lab.scratch.path("prometheus.log")).unwrap());
        let prometheus = Self { server: server.spawn().unwrap(), url: format!("http://{address}") };
        let ready = || Command::new("curl").args(["-sf", &format!("{}/-/ready", prometheus.url)]).output().unwrap();
        until("Prometheus is ready", || ready().status.success());
        prometheus
    }

    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<Value> {
        let (form, url) = (format!("query={query}"), format!("{}/api/v1/query", self.url));
        let answer: Value = serde_json::from_str(&command("curl", &["-sS", "--data-urlencode", &form, &url])).unwrap();
        answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {answer}")).clone()
    }

    /// `None` unless the query finds exactly one series.
    pub fn value(&self, query: &str) -> Option<f64> {
        let [series] = &self.query(query)[..] else { return None };
        series["value"][1].as_str()?.parse().ok()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
