//! Spaces of every shape, for the tests with and without a cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

const PLAIN: &str = "id,site,note\n007,Zürich,a b\n1.10,São Paulo,\n";

/// One table, saved in each way.
pub fn savings() -> Vec<(&'static str, Vec<u8>)> {
    let utf16 = |mark: &str, unit: fn(u16) -> [u8; 2]| {
        format!("{mark}{}", PLAIN.replace(',', "\t").replace('\n', "\r\n")).encode_utf16().flat_map(unit).collect()
    };
    let texts = [
        ("commas", PLAIN.into()),
        ("semicolons", PLAIN.replace(',', ";")),
        ("tabs", PLAIN.replace(',', "\t")),
        ("bars", PLAIN.replace(',', "|")),
        ("aligned", "id    site       note\n----  ---------  ----\n007   Zürich     a b\n1.10  São Paulo\n".into()),
        ("padded", PLAIN.replace(',', ", ")),
        ("quoted", format!("\"{}", PLAIN.replace(',', "\",\"").replace('\n', "\"\n\"")) + "\""),
        ("bom", format!("\u{feff}{PLAIN}")),
        ("crlf", PLAIN.replace('\n', "\r\n")),
        ("cr", PLAIN.replace('\n', "\r")),
        ("unended", PLAIN.trim_end().into()),
        ("blank-rows", format!("\n{}", PLAIN.replace('\n', "\n,,\n  \n"))),
        ("title", format!("Samples, spring 2026\n\n{PLAIN}")),
        ("excel-title", format!("Samples;;\n;;\n{}", PLAIN.replace(',', ";"))),
        ("comments", format!("# exported on Monday, by Ann\n#version 2\n{PLAIN}")),
        ("sep", format!("sep=;\r\n{}", PLAIN.replace(',', ";"))),
        ("header-spaces", PLAIN.replace("id,site,note", " id , site,note ")),
        ("empty-column", PLAIN.replace('\n', ",\n")),
    ];
    let encoded = [
        ("utf-16le", utf16("\u{feff}", u16::to_le_bytes)),
        ("utf-16be", utf16("\u{feff}", u16::to_be_bytes)),
        ("utf-16le-unmarked", utf16("", u16::to_le_bytes)),
        ("utf-16be-unmarked", utf16("", u16::to_be_bytes)),
        ("windows-1252", PLAIN.chars().map(|c| c as u8).collect()),
    ];
    texts.into_iter().map(|(way, text): (_, String)| (way, text.into_bytes())).chain(encoded).collect()
}

/// The ConfigMap `sheets`, with every saving.
pub fn config_map() -> Value {
    let data: Value = savings().into_iter().map(|(way, bytes)| (way, BASE64_STANDARD.encode(bytes))).collect();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sheets"}, "binaryData": data})
}

/// A name, the fields of a spec, and its points as CSV.
pub fn spaces() -> Vec<(&'static str, Value, String)> {
    let (mut tables, mut rows) = (Vec::new(), String::from("way,id,site,note\n"));
    for (way, bytes) in savings() {
        let mut table = json!({"configMapKeyRef": {"name": "sheets", "key": way}});
        if let Some(encoding) = way.strip_suffix("-unmarked").or((way == "windows-1252").then_some(way)) {
            table["encoding"] = encoding.into();
        }
        let mut sources = vec![(way.to_string(), table)];
        let inline = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        sources.extend(inline.map(|text| (format!("inline-{way}"), json!({"csv": text}))));
        for (way, table) in sources {
            tables.push(json!({"zip": [{"name": "way", "values": [way, way]}, {"table": table}]}));
            rows += &format!("{way},007,Zürich,a b\n{way},1.10,São Paulo,\n");
        }
    }
    let odd = json!([
        {"table": {"csv": "text\r\n\"two\r\nlines\"\r\n"}},
        {"table": {"csv": "dose;Lot no.\n1,5;x"}},
        {"table": {"csv": "p:q", "delimiter": ":", "columns": ["left", "right"]}},
    ]);
    let holes = json!({"concat": [{"name": "i", "range": {"from": 1, "to": 2}}, {"name": "i", "values": [2, 9]}]});
    let numbers = json!([
        {"zip": [holes, {"name": "rate", "spaced": {"from": 1e-3, "to": 1, "count": 4, "scale": "Log"}}]},
        {"name": "x", "spaced": {"from": -0.1, "to": 0.2, "count": 3}},
    ]);
    let sample = |method, ranges| json!({"sample": {"method": method, "count": 2, "seed": 7, "ranges": ranges}});
    let samples = json!([{"zip": [
        sample("Sobol", json!([{"name": "s", "from": 0, "to": 1}])),
        sample("LatinHypercube", json!([{"name": "l", "from": 1, "to": 1e3, "scale": "Log", "integer": true}])),
        sample("Random", json!([{"name": "r", "from": -1, "to": 1}, {"name": "v", "values": [true, 1e-4]}])),
    ]}]);
    vec![
        ("savings", json!({"parameters": [{"concat": tables}]}), rows),
        ("odd", json!({"parameters": odd}), "text,dose,Lot_no_,left,right\n\"two\nlines\",\"1,5\",x,p,q\n".into()),
        (
            "numbers",
            json!({"parameters": numbers, "where": "int(i) > 1 && double(x) > 0.0"}),
            "i,rate,x\n2,0.01,0.05\n2,0.01,0.2\n2,0.1,0.05\n2,0.1,0.2\n9,1,0.05\n9,1,0.2\n".into(),
        ),
        (
            "samples",
            json!({"parameters": samples}),
            "s,l,r,v\n0.80362272053,74,-0.426497688668,0.0001\n0.30362272053,5,0.716715770428,true\n".into(),
        ),
    ]
}
