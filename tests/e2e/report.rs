//! The report, in Chromium. Any word in its console, and any request for a URL, fails a test.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::common::{GATE, SWEEPGRID, Scratch, assert_says, feed, merged, object, stdout, text, until};
use crate::flows::EXAMPLES;
use crate::lab::Lab;
use crate::parts::{also_need, need};
use crate::system::System::{Ec2, Slurm};

/// As the page paints them.
const BLUE: &str = "63,127,196";
const AMBER: &str = "227,154,45";
const GREEN: &str = "58,161,132";
const RED: &str = "220,61,67";

/// See hack/testbed.d/browser.py.
struct Browser(Child, BufReader<ChildStdout>);

impl Browser {
    /// Writes a report with this command, and opens it.
    fn open(scratch: &Scratch, report: &mut Command) -> Self {
        let page = scratch.path("report.html");
        stdout(report.arg("-o").arg(&page).output().unwrap());
        Self::at(page)
    }

    fn at(page: impl AsRef<OsStr>) -> Self {
        let child = Command::new("browser").arg(page).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.expect("this test needs the testbed's part browser; run it with hack/test");
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self(child, answers);
        browser.step("size 1200 900");
        browser
    }

    /// Of a Sweep that `run` has run.
    fn after_run(scratch: &Scratch, manifests: &str) -> Self {
        let command = |verb| {
            let mut command = Command::new(SWEEPGRID);
            command.args([verb, "-f", "sweep.yaml"]).current_dir(scratch.path(""));
            command
        };
        fs::write(scratch.path("sweep.yaml"), manifests).unwrap();
        feed(&mut command("run"), "");
        Self::open(scratch, &mut command("report"))
    }

    #[track_caller]
    fn step(&mut self, step: &str) -> Value {
        let mut answer = String::new();
        let _ = writeln!(self.0.stdin.as_ref().unwrap(), "{}", step.replace('\n', " "));
        self.1.read_line(&mut answer).unwrap();
        assert!(!answer.is_empty(), "the browser has complained on stderr, by the end of: {step}");
        serde_json::from_str(&answer).unwrap()
    }

    #[track_caller]
    fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self.step(&format!("eval [...document.querySelectorAll('{selector}')].map(it => it.textContent)"));
        serde_json::from_value(texts).unwrap()
    }

    #[track_caller]
    fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("|")
    }

    /// What a section's first chart shows, with the title and the ends of each axis.
    #[track_caller]
    fn axes(&mut self, section: &str) -> String {
        self.step(&format!("eval document.querySelector('#{section} .chart').ariaLabel")).as_str().unwrap().into()
    }

    #[track_caller]
    fn until_shows(&mut self, selector: &str, words: &str) {
        until(&format!("{selector} shows {words}"), || self.text(selector).contains(words));
    }

    /// The cells of the table's nth column, from 1.
    #[track_caller]
    fn column(&mut self, nth: u32) -> Vec<String> {
        self.texts(&format!("#tasks td:nth-child({nth})"))
    }

    fn choose(&mut self, name: &str, label: &str) {
        self.step(&format!(
            "eval (it => {{ it.selectedIndex = [...it.options].findIndex(option => option.text == '{label}');
                it.dispatchEvent(new Event('change')) }})(document.querySelector('select[name={name}]'))"
        ));
    }

    /// The pixels of about this colour in a section's first plot, as fractions of its width and height.
    fn painted(&mut self, section: &str, colour: &str) -> Vec<(f64, f64)> {
        let pixels = self.step(&format!(
            "eval (canvas => {{
                const [{{width, height}}, found] = [canvas, []];
                const bytes = canvas.getContext('2d').getImageData(0, 0, width, height, {{}}).data;
                for (let at = 0; at < width * height; at++)
                    if (bytes[4 * at + 3] > 150 && [{colour}].every((it, part) => Math.abs(it - bytes[4 * at + part]) < 6))
                        found.push([(at % width + 0.5) / width, (Math.floor(at / width) + 0.5) / height]);
                return found;
            }})((chart => {{
                const area = chart.querySelector('.u-over');
                const copy = new OffscreenCanvas(area.clientWidth, area.clientHeight);
                copy.getContext('2d').drawImage(chart.querySelector('canvas'), -area.offsetLeft, -area.offsetTop);
                return copy;
            }})(document.querySelector('#{section} .chart')))"
        ));
        serde_json::from_value(pixels).unwrap()
    }

    #[track_caller]
    fn tip(&mut self, section: &str, (x, y): (f64, f64)) -> String {
        self.step(&format!("hover {x} {y} #{section} .u-over"));
        self.text("#tip:not([hidden])")
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let status = self.0.wait().unwrap();
        assert!(status.success() || std::thread::panicking());
    }
}

fn middle(pixels: &[(f64, f64)]) -> (f64, f64) {
    pixels[pixels.len() / 2]
}

#[test]
fn the_report_of_a_run_plots_sorts_filters_and_groups_its_failures() {
    need(&["browser"]);
    let script = r#"sleep 0.05
        case $gain-$x in 1-7 | 1-11) echo "diverged at t=$x.5" >&2; exit 3 ;; 2-30) [ "$SWEEP_ATTEMPT" = 2 ] || exit 4 ;; esac
        printf 'height=%s\nid=90071992547409%s\n' $((gain * (x - 10) * (x - 10) - 50)) $((99 - x)) >"$SWEEP_RESULT""#;
    let parameters = json!([{"name": "gain", "values": [1, 2]}, {"name": "x", "range": {"from": 1, "to": 30}}]);
    let spec = json!({"parameters": parameters, "task": {"script": script}, "placement": {"tasksPerJob": 6}});
    let pool = object("BackendPool", "here", json!({"local": {}, "limits": {"cpu": 4, "cpuPerJob": 1}}));
    let scratch = Scratch::new();
    let mut page = Browser::after_run(&scratch, &format!("{}\n---\n{pool}", object("Sweep", "bowl", spec)));
    assert_eq!(page.text("#summary .legend span"), "58 succeeded|2 failed");
    assert_eq!(page.text("#workers[hidden] h2"), "Workers");

    let failures = page.painted("timeline", RED);
    assert!(page.painted("timeline", BLUE).len() > failures.len());
    assert_says(page.tip("timeline", middle(&failures)), "exited with");
    let whole = page.axes("timeline");
    page.step("drag 0.4 0.6 #timeline .u-over");
    assert_ne!(page.axes("timeline"), whole);
    page.step("click #timeline button");
    assert_eq!(page.axes("timeline"), whole);

    let (fit, jobs) = (page.text("#overhead h3"), page.text("#timeline h3 small"));
    assert!(fit.contains("B = ") && fit.contains("IQR = "), "{fit}");
    assert_says(page.axes("overhead"), &format!("({jobs} timed)"));
    let (line, dots) = (page.painted("overhead", AMBER), page.painted("overhead", BLUE));
    assert!(line.iter().any(|at| at.0 < 0.05) && line.iter().any(|at| at.0 > 0.95));
    assert_says(page.tip("overhead", dots[0]), "n = ");

    // The highest point is at the right, and has the second colour.
    assert_eq!(page.text("#results .legend span"), "gain = 1|gain = 2");
    assert_says(page.text("#results > p"), "58 tasks");
    let top = page.painted("results", AMBER)[0];
    assert!(top.0 > 0.9 && top.1 < 0.1, "{top:?}");
    assert_eq!(page.tip("results", top), "gain=2  x=30\nheight=750");
    page.choose("x", "gain");
    page.choose("colour", "nothing");
    let columns = page.painted("results", BLUE);
    assert!(
        columns.iter().all(|(x, y)| *y > 0.6 || !(0.1..0.9).contains(x)) && page.painted("results", AMBER).is_empty()
    );
    page.choose("y", "sweep_run_seconds");
    assert_says(page.axes("results"), "; gain from");
    assert_says(page.axes("results"), "; sweep_run_seconds from");

    let causes = "4 attempts|exited with 3|diverged at t=#|2 tasks failed for good|1 attempt|exited with 4|no task failed for good";
    assert_eq!(page.text("#failures summary > *"), causes);
    page.step("click #failures summary");
    page.step("click #failures button");
    assert_eq!(page.column(2), ["7", "11"]);
    page.step("click #tasks .controls button:last-child");

    assert_eq!(page.text("#tasks output"), "1–50 of 60");
    page.step("click #tasks th:nth-child(3) button");
    assert_eq!(page.column(3)[..5], ["-50", "-50", "-49", "-48", "-48"]);
    page.step("click #tasks th:nth-child(3) button");
    assert_eq!((page.column(3)[0].as_str(), page.text("th[aria-sort=descending]").as_str()), ("750", "height"));
    page.step("click #tasks button[name=next]");
    assert_eq!(page.column(3)[6..], ["-50", "-50", "", ""]);
    // A double tells only every other one of these apart.
    page.step("click #tasks th:nth-child(4) button");
    page.step("click #tasks input");
    page.step("type gain=2 succeeded");
    assert_eq!(page.column(4), (69..=98).map(|end| format!("90071992547409{end}")).collect::<Vec<_>>());
}

#[test]
fn whatever_a_task_is_given_or_writes_is_shown_as_text() {
    need(&["browser"]);
    let odd = r#"</script><!--<script><img src="http://127.0.0.1:9/" onerror="alert(1)">&amp; /*DATA*/ NONCE é"#;
    let script = r#"[ "$ends" = well ] || { printf '%s\n' "$text" >&2; exit 1; }
        printf '<b>name</b>=%s\n__proto__=1e999\n' "$text" >"$SWEEP_RESULT""#;
    let parameters = json!([{"name": "text", "values": [odd, "plain"]}, {"name": "ends", "values": ["well", "badly"]}]);
    let sweep = object("Sweep", "odd", json!({"parameters": parameters, "task": {"script": script, "retries": 0}}));
    let scratch = Scratch::new();
    let mut page = Browser::after_run(&scratch, &sweep.to_string());
    assert_eq!(page.texts("#tasks tbody tr:first-child td")[..4], [odd, "well", odd, "1e999"]);
    assert_eq!(page.texts("#tasks th")[2..4], ["<b>name</b>", "__proto__"]);
    assert_says(page.text("#failures code"), odd);
    assert_says(page.text("#failures pre"), odd);
    assert_says(page.axes("results"), "<b>name</b>");
    let first = page.painted("results", BLUE).into_iter().find(|at| at.0 < 0.5).unwrap();
    assert_eq!(page.tip("results", first).lines().last(), Some(&*format!("<b>name</b>={odd}")));
    assert_eq!((page.texts("img, th b, .chart b").len(), page.texts("script").len()), (0, 2));
}

#[test]
fn the_report_of_a_workflow_tells_its_steps_apart() {
    need(&["browser"]);
    let scratch = Scratch::new();
    let mut page = Browser::after_run(&scratch, &fs::read_to_string(format!("{EXAMPLES}/oscillator.yaml")).unwrap());
    assert_says(page.text("#summary td"), "simulate|60|plot|1");
    assert_eq!(page.text("#timeline .legend span"), "job waiting|simulate|plot");
    let [simulated, plotted] = [BLUE, AMBER].map(|colour| page.painted("timeline", colour));
    assert!(middle(&simulated).0 < middle(&plotted).0);
    assert_says(page.tip("timeline", middle(&plotted)), "plot\n");
    let peak = page.painted("results", BLUE)[0];
    assert_says(page.tip("results", peak), "simulate  zeta=0.1  omega=1\namplitude=");
    assert_says(page.text("#failures"), "No attempt failed");
}

#[test]
fn the_report_comes_through_the_operator_while_a_sweep_runs_and_later_shows_its_workers() {
    also_need(&["browser"]);
    let mut lab = Lab::on("report", &[Ec2]);
    let cloud = Cloud::new(&lab, "ec2-hosts", json!({"max": 2, "idleTimeout": "5s"}));
    let sweep = lab.sweep(8, GATE, json!({"task": {"expectedDuration": "1h"}, "placement": {"tasksPerJob": 4}}));
    lab.status_when(&sweep, "fills two workers", |status| status["tasks"]["running"] == 8);
    let mut page = Browser::open(&lab.scratch, &mut lab.command(&["report", &lab.name]));
    assert_eq!(page.text("#summary .legend span"), "8 running");
    assert_says(page.text("#summary .warning"), "has not ended");
    let url = format!("https://{0}/v1/namespaces/{1}/sweeps/{1}/report", lab.address, lab.name);
    let unchecked = Command::new("curl").args(["-kso", "/dev/null", "-w", "%{http_code}", &url]).output();
    assert_eq!(stdout(unchecked.unwrap()), "403");

    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    cloud.returns_to_zero(&lab);
    let report = |lab: &Lab| lab.command(&["report", &lab.name]);
    until("the store knows that both are gone", || !stdout(report(&lab).output().unwrap()).contains(r#""gone":null"#));
    lab.kill_operator();
    lab.start_operator();
    until("the operator answers", || report(&lab).output().unwrap().status.success());
    let mut page = Browser::open(&lab.scratch, &mut report(&lab));
    assert_eq!(page.text("#summary .legend span"), "8 succeeded");
    assert_says(page.text("#workers:not([hidden]) h3"), "ec2-hosts2 VMs, at most 2 at once");
    let ready = page.painted("workers", GREEN);
    let top: Vec<_> = ready.iter().copied().filter(|at| at.1 == ready[0].1).collect();
    assert_eq!(page.tip("workers", middle(&top)), "2 ready, 0 booting, 0 stopping");
    assert!(page.painted("workers", AMBER).iter().all(|booting| booting.0 < middle(&top).0));
    assert_says(page.axes("overhead"), "(2 jobs timed)");
}

/// A `report --serve`, which is ended with the test.
struct Served(Child, String);

impl Served {
    fn start(mut report: Command) -> Self {
        let mut child = report.arg("--serve").stdout(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, address)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Trials that print markup, and of which all but the first four wait for a gate.
fn gated_search() -> Value {
    let script = format!(
        r#"echo "<img src=x> tries $x"; for n in 1 2 3 4 ''; do mkdir "$SCRATCH/$n" 2>/dev/null && break; done
        [ -n "$n" ] || {{ {GATE} }}; echo "loss=$x" >"$SWEEP_RESULT""#
    );
    let ranges = json!([{"name": "x", "from": 0, "to": 1}, {"name": "idle", "from": 0, "to": 1}]);
    json!({"search": {"minimize": "loss", "trials": 24, "ranges": ranges}, "maxParallel": 3, "task": {"script": script}})
}

/// Follows a [`gated_search`] to its end, and returns the cells of the table.
fn follow(scratch: &Scratch, report: Command) -> Vec<String> {
    let served = Served::start(report);
    let mut page = Browser::at(&served.1);
    page.step("eval window.isSamePage = true");
    page.until_shows("#summary .legend span", "4 succeeded|3 running");
    page.until_shows("#tasks output", "of 7");
    assert_says(page.text("#summary th"), "Pool now");
    page.step("click #tasks tbody tr:nth-child(7)");
    page.until_shows("#log pre", "<img src=x> tries 0.");
    assert_says(page.text("#log p"), "attempt 1 is running");
    page.step("click #log button");
    page.step("click #tasks th:nth-child(3) button");

    scratch.touch("gate");
    page.until_shows("#phase", "Succeeded");
    assert_eq!((page.text("#summary .legend span").as_str(), page.texts("img").len()), ("24 succeeded", 0));
    let losses: Vec<f64> = page.column(3).iter().map(|loss| loss.parse().unwrap()).collect();
    assert!(losses.len() == 24 && losses.is_sorted(), "{losses:?}");
    assert_says(page.text("#search h3"), &format!("x={}", page.column(3)[0]));
    assert_eq!(page.texts("#search td")[0], "x");
    assert!(!page.painted("search", AMBER).is_empty() && page.step("eval window.isSamePage") == true);
    page.column(3)
}

#[test]
fn a_served_page_follows_a_run_to_its_end_and_shows_a_log_on_a_click() {
    need(&["browser"]);
    let scratch = Scratch::new();
    let pool = object("BackendPool", "here", json!({"local": {}, "limits": {"cpu": 4}}));
    fs::write(scratch.path("sweep.yaml"), format!("{}\n---\n{pool}", object("Sweep", "live", gated_search()))).unwrap();
    let command = |verb| {
        let mut command = Command::new(SWEEPGRID);
        command.args([verb, "-f", "sweep.yaml"]).current_dir(scratch.path("")).env("SCRATCH", scratch.path(""));
        command
    };
    let run = command("run").stdout(Stdio::piped()).spawn().unwrap();
    until("a trial has run", || scratch.path("1").exists());
    let losses = follow(&scratch, command("report"));
    let table = stdout(run.wait_with_output().unwrap());
    losses.iter().for_each(|loss| assert_says(&table, &format!(",{loss},Succeeded")));
}

#[test]
fn a_served_page_follows_a_sweep_through_the_operator() {
    also_need(&["browser"]);
    let lab = Slurm.lab("served");
    Slurm.add_pool(&lab, json!({}));
    let sweep = lab.sweep(1, "", merged(json!({"parameters": null}), gated_search()));
    lab.status_when(&sweep, "runs", |status| status["phase"] == "Running");
    let losses = follow(&lab.scratch, lab.command(&["report", &lab.name]));
    assert_eq!(lab.succeeded(&sweep)["search"]["best"]["parameters"]["x"], losses[0]);
}

#[test]
fn the_browser_complains_of_an_error_and_of_a_request() {
    need(&["browser"]);
    let scratch = Scratch::new();
    for (page, complaint) in [("<script>nothing()</script>", "exceptionThrown"), ("<img src=beside.png>", "beside.png")]
    {
        fs::write(scratch.path("page.html"), page).unwrap();
        let output = feed(Command::new("browser").arg(scratch.path("page.html")), "eval 1\n");
        assert_says(text(&output.stderr), complaint);
        assert!(!output.status.success());
    }
}
