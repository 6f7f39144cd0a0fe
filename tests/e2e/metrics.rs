//! The metrics, as a real Prometheus scrapes them, and the dashboard and alerts that rest on them.

mod prometheus;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use prometheus::Prometheus;
use regex::Regex;
use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::common::{GATE, assert_says, feed, stdout, text, until};
use crate::lab::Lab;
use crate::parts::{also_need, need};
use crate::system::System::{Ec2, Local, Oar};
use crate::system::command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(file: &str) -> String {
    fs::read_to_string(format!("{ROOT}/{file}")).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// What the first group of a pattern matches in a text.
fn matches(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].into()).collect()
}

/// Empty until the operator listens.
fn page(lab: &Lab) -> String {
    let curl = Command::new("curl").args(["-s", &format!("http://{}/metrics", lab.metrics_address)]).output();
    text(&curl.unwrap().stdout)
}

/// Every selector of a query finds series, and they have the labels by which it groups and names them.
#[track_caller]
fn assert_served(prometheus: &Prometheus, query: &str, captions: &str) {
    let query = query.replace("$namespace", ".+").replace("$pool", ".+").replace("$__rate_interval", "1m");
    prometheus.query(&query);
    let mut labels = matches(r"\{\{ ?(?:\$labels\.)?(\w+)", captions);
    let grouped = matches(r"by \(([^)]*)\)", &query);
    assert!(grouped.iter().all(|by| labels.iter().all(|label| by.contains(label))), "{query} drops one of {labels:?}");
    labels.extend(grouped.iter().flat_map(|by| by.split(", ")).map(String::from));
    let selectors = matches(r"(sweepgrid_\w+(?:\{[^}]*\})?)", &query);
    assert!(!selectors.is_empty(), "{query}");
    for selector in selectors {
        // A scrape that takes over a second fails, and hides every series until the next.
        let mut series = vec![];
        until(&format!("{selector} finds a series"), || {
            series = prometheus.query(&selector);
            !series.is_empty()
        });
        assert!(
            labels.iter().all(|label| series[0]["metric"][label].is_string()),
            "{selector} lacks one of {labels:?}"
        );
        for reason in matches(r#"reason=~"([^"]*)"#, &selector).iter().flat_map(|choice| choice.split('|')) {
            assert!(series.iter().any(|it| it["metric"]["reason"] == reason), "{selector} finds no {reason}");
        }
    }
}

fn assert_all_queries_are_served(prometheus: &Prometheus) {
    let dashboard: Value = serde_json::from_str(&read("monitoring/dashboard.json")).unwrap();
    for target in list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"])) {
        assert_served(prometheus, target["expr"].as_str().unwrap(), target["legendFormat"].as_str().unwrap_or(""));
    }
    for variable in list(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query") {
        let inner = variable["query"].as_str().unwrap().strip_prefix("label_values(").unwrap().trim_end_matches(')');
        let (selector, label) = inner.rsplit_once(", ").unwrap();
        assert_served(prometheus, &format!("count by ({label}) ({selector})"), "");
    }
    let alerts: Value = serde_saphyr::from_str(&read("monitoring/alerts.yaml")).unwrap();
    for rule in list(&alerts["groups"]).iter().flat_map(|group| list(&group["rules"])) {
        assert_served(prometheus, rule["expr"].as_str().unwrap(), &rule["annotations"].to_string());
    }
}

#[test]
fn prometheus_sees_what_the_statuses_say_and_no_series_outlives_its_object() {
    also_need(&["monitoring"]);
    let lab = Lab::on("metrics", &[Oar, Ec2]);
    let prometheus = Prometheus::scraping(&lab);
    let model = json!({"perJob": "0.74s", "base": "1m30s", "mode": "Fixed"});
    lab.oar_pool("oar", json!({"model": model, "limits": {"cpu": 3}}));
    lab.oar_pool("keyless", json!({"ssh": {"secretRef": {"name": "private-key"}}}));
    Cloud::new(&lab, "ec2-hosts", json!({"min": 1}));
    let script = format!("case $i in 1 | 2) ;; 3) echo private-words >&2; exit 1 ;; *) {GATE} esac");
    lab.named_sweep("private-study", 6, &script, json!({"pools": ["oar", "private-pool"], "task": {"retries": 0}}));
    lab.named_sweep("private-waiter", 5, "true", json!({"pools": ["keyless"]}));
    lab.named_sweep("private-mistake", 1, "true", json!({"where": "private("}));

    for (selector, value) in [
        ("leader", 1.0),
        ("tasks{state='succeeded'}", 2.0),
        ("tasks{state='failed'}", 1.0),
        ("tasks{state='running'}", 3.0),
        ("tasks{state='pending'}", 5.0),
        ("sweeps{phase='Running'}", 1.0),
        ("sweeps{phase='Invalid'}", 1.0),
        ("sweeps{phase='Succeeded'}", 0.0),
        ("unready_sweeps{reason='WaitingForPool'}", 1.0),
        ("pool_tasks{pool='oar',state='running'}", 3.0),
        ("pool_tasks{pool='oar',state='succeeded'}", 2.0),
        ("pool_tasks{pool='keyless',state='running'}", 0.0),
        ("pool_ready{pool='oar'}", 1.0),
        ("pool_ready{pool='keyless'}", 0.0),
        ("pool_reason{pool='keyless',reason='BadSecret'}", 1.0),
        ("pool_overhead_per_job_seconds{pool='oar'}", 0.74),
        ("pool_overhead_base_seconds{pool='oar'}", 90.0),
        ("pool_workers{pool='ec2-hosts',state='ready'}", 1.0),
        ("pool_workers{pool='ec2-hosts',state='booting'}", 0.0),
        ("scheduler_call_duration_seconds_count{pool='keyless'}", 0.0),
        ("scheduler_call_duration_seconds_count{pool='oar'} > bool 2", 1.0),
        ("pool_jobs{pool='oar',state='running'} > bool 0", 1.0),
        ("reconcile_errors_total", 0.0),
    ] {
        until(&format!("{selector} is {value}"), || prometheus.value(&format!("sweepgrid_{selector}")) == Some(value));
    }
    assert_all_queries_are_served(&prometheus);

    let served = page(&lab);
    stdout(feed(Command::new("promtool").args(["check", "metrics"]), &served));
    assert!(!["private", "sweeper", "127.0.0", "/tmp"].iter().any(|word| served.contains(word)), "{served}");
    assert_eq!(
        matches(r#"[{,](\w+)=""#, &served).iter().collect::<Vec<_>>(),
        ["le", "namespace", "phase", "pool", "reason", "state", "version"]
    );
    // Released names are for ever, and the manual is their list.
    assert_eq!(
        matches(r"# TYPE (\w+)", &served),
        matches(r"\| `(sweepgrid_\w+)`", &read("docs/operator/monitoring.md"))
    );
    let head = command("curl", &["-sI", &format!("http://{}/metrics", lab.metrics_address)]);
    assert_says(head, "content-type: text/plain; version=0.0.4");

    lab.kubectl(&["delete", "backendpool/oar", "sweep/private-study", "--timeout=4m"]);
    until("the pool has no series", || prometheus.query("{pool='oar'}").is_empty());
    until("the Sweep's tasks are not counted", || prometheus.value("sum(sweepgrid_tasks)") == Some(5.0));
    lab.kubectl(&["delete", "sweeps,backendpools", "--all", "--timeout=4m"]);
    // One query, since a scrape that fails has no series either.
    until("the namespace has no series", || prometheus.value("up unless on () {namespace!=''}") == Some(1.0));
}

#[test]
fn a_write_that_the_api_server_refuses_is_counted() {
    let lab = Local.lab("refusals");
    let spec = json!({"hard": {"count/shards.sweepgrid.dev": "0"}});
    lab.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": spec}));
    until("the quota holds", || lab.get("quota/none")["status"]["hard"].is_object());
    lab.local_pool("local", json!({}));
    let errors = || matches(r"(?m)^sweepgrid_reconcile_errors_total\S* (\d+)", &page(&lab)).pop_first();
    until("none is counted", || errors().is_some_and(|count| count == "0"));
    lab.sweep(1, GATE, json!({}));
    until("one is counted", || errors().is_some_and(|count| count != "0"));
}

#[test]
fn every_alert_fires_when_it_should() {
    need(&["monitoring"]);
    let (alerts, cases) = ("monitoring/alerts.yaml", "tests/e2e/metrics/alerts.yaml");
    command("promtool", &["check", "rules", "--lint-fatal", &format!("{ROOT}/{alerts}")]);
    command("promtool", &["test", "rules", &format!("{ROOT}/{cases}")]);
    let names = matches(r"alert: (\w+)", &read(alerts));
    assert_eq!(names, matches(r#"alertname="(\w+)"#, &read(cases)));
    assert_eq!(names, matches(r"\| `(Sweepgrid\w+)`", &read("docs/operator/monitoring.md")));
}
