//! Whatever a user writes in a table, a template or a filter is refused, or is read consistently.

use serde_json::json;

use super::{Inputs, Sheet, Space, template};
use crate::api::Table;
use crate::fuzz;
use crate::wire::recipe::Piece;

#[test]
fn a_table_that_is_read_has_a_cell_for_each_name_in_each_row() {
    let wide: Vec<u8> = "\u{feff}a\tb\n1\té\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let samples: [&[u8]; 6] = [
        b"a,b,c\r\n1,\"x,\"\"y\"\"\n\",3\r\n4,5,6\r\n",
        b"sep=;\n# note\nTitle\n\na;b;\n1,5;2;\n",
        b"a   b  c\n1   2  3\n4  55  6\n",
        b"| a | b |\n|---|---|\n| 1 | 2 |\n",
        b"\xef\xbb\xbf,name\n0,caf\xe9\n",
        &wide,
    ];
    let named = ["x".to_string(), "y".to_string()];
    fuzz::each(&samples, 2, |bytes, _| {
        for (delimiter, columns) in [(None, None), (Some(" "), None), (None, Some(&named[..]))] {
            let table = Table {
                delimiter: delimiter.map(String::from),
                columns: columns.map(<[_]>::to_vec),
                ..Table::default()
            };
            let Ok(sheet) = Sheet::read(bytes, &table) else { continue };
            assert!((0..sheet.count()).all(|row| sheet.row(row).count() == sheet.names.len()));
            assert!((0..sheet.count()).map(|row| sheet.line(row)).is_sorted());
        }
    });
}

#[test]
fn a_template_with_every_reference_escaped_is_plain_text() {
    let names = ["a".to_string(), "é".to_string()];
    fuzz::each_text(&["x $(a) $$(a) $(env.HOME)$(é) $(seq 1 3) $$$("], 1, |text| {
        let _ = template::parse("f", text, &names);
        let Ok(pieces) = template::parse("f", &text.replace("$(", "$$("), &names) else {
            return assert!(text.contains('\0'));
        };
        assert_eq!(pieces, Vec::from_iter((!text.is_empty()).then(|| Piece::Text(text.into()))));
    });
}

#[test]
fn a_filter_keeps_no_more_points_than_there_are() {
    let samples =
        ["int(a) * 2 < 7 && b != 'x'", "double(a) / 3.0 in [1.0, 2.0] || b.startsWith('y') ? true : size(b) % 2 == 1"];
    fuzz::each_text(&samples, 20, |filter| {
        let parameters = json!([{"name": "a", "values": [0, 3]}, {"name": "b", "values": ["x", "y"]}]);
        let spec = serde_json::from_value(json!({"parameters": parameters, "where": filter})).unwrap();
        if let Ok(space) = Space::new(&spec, &Inputs::default()) {
            assert!(space.count() <= 4);
        }
    });
}
