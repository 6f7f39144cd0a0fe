//! Puts the report's page together.

const PAGE: &str = include_str!("page.html");
const STYLES: [&str; 2] = [include_str!("uplot/uPlot.min.css"), include_str!("page.css")];
/// The scripts are joined into one JavaScript module, so each may use what those before it define. The first is uPlot, the
/// chart library, as its package on npm has it.
const SCRIPTS: [&str; 13] = [
    include_str!("uplot/uPlot.iife.min.js"),
    include_str!("data.js"),
    include_str!("chart.js"),
    include_str!("summary.js"),
    include_str!("search.js"),
    include_str!("timeline.js"),
    include_str!("overhead.js"),
    include_str!("workers.js"),
    include_str!("results.js"),
    include_str!("log.js"),
    include_str!("table.js"),
    include_str!("failures.js"),
    include_str!("live.js"),
];
const LICENCE: &str = include_str!("uplot/LICENSE");

/// Builds the page around its `data`. With none, the page asks its server for it.
///
/// A task's text appears only in the data, where `<` is escaped so that it cannot end the element. Even if such text did
/// reach the page as HTML, the page's content security policy runs no script that lacks the nonce, and fetches nothing from
/// elsewhere.
pub fn page(data: Option<&str>) -> String {
    let nonce = uuid::Uuid::new_v4().simple().to_string();
    let page = PAGE.replace("NONCE", &nonce).replace("SOURCE", if data.is_some() { "none" } else { "self" });
    let scripts = format!("/* uPlot is used under this licence.\n\n{LICENCE}*/\n{}", SCRIPTS.join("\n"));
    let page = page.replace("/*STYLE*/", &STYLES.join("\n")).replace("/*SCRIPTS*/", &scripts);
    page.replace("/*DATA*/", &data.unwrap_or("null").replace('<', "\\u003c"))
}
