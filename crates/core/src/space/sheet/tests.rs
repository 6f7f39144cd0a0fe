//! Files as people save them. `tests/common/spaces.rs` has one table in every encoding and with every delimiter.

use proptest::prelude::*;

use super::*;
use crate::space::tests::seeded;

/// Cells are parted by /, and rows by a space and //.
fn shown(text: &[u8], delimiter: Option<&str>, columns: Option<&[String]>) -> Result<String, String> {
    let table =
        Table { delimiter: delimiter.map(String::from), columns: columns.map(<[_]>::to_vec), ..Table::default() };
    shown_as(text, &table)
}

fn shown_as(text: &[u8], table: &Table) -> Result<String, String> {
    let sheet = Sheet::read(text, table)?;
    let rows = (0..sheet.count()).map(|index| sheet.row(index).collect::<Vec<_>>().join("/"));
    Ok([sheet.names.join("/")].into_iter().chain(rows).collect::<Vec<_>>().join(" // "))
}

fn assert_all(cases: &[(&str, &str)], fits: impl Fn(Result<String, String>, &str) -> bool) {
    let read = |text: &str| shown(text.as_bytes(), None, None);
    let wrong = cases.iter().filter(|(text, expected)| !fits(read(text), expected));
    let wrong: Vec<_> = wrong.map(|(text, _)| format!("{text:?} gave {:?}", read(text))).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn assert_read(cases: &[(&str, &str)]) {
    assert_all(cases, |read, expected| read.as_deref() == Ok(expected));
}

#[test]
fn cells_stay_text_and_headers_become_identifiers() {
    assert_read(&[
        ("a,b\n007, x \n1.10,NA", "a/b // 007/ x  // 1.10/NA"),
        (" a , b \n1,2", "a/b // 1/2"),
        ("dose (mg),Sample ID,2theta,a__b\n1,2,3,4", "dose_mg_/Sample_ID/_2theta/a__b // 1/2/3/4"),
        ("a,b\n\"x, \"\"y\"\"\",5\" disk", "a/b // x, \"y\"/5\" disk"),
        ("a,b\n\"x\r\ny\",1\n", "a/b // x\r\ny/1"),
        ("a,b\r\n\"x\r\n\r\ny\",1\r\n", "a/b // x\n\ny/1"),
        ("a,b\n#1,-\n-,-", "a/b // #1/- // -/-"),
        ("a,b\n\"x\" ,\"y \"", "a/b // x/y "),
        ("a,,b,\n1,,,\n,,2,", "a/b // 1/ // /2"),
        ("a,b\n1,2,,\n3,4", "a/b // 1/2 // 3/4"),
    ]);
}

#[test]
fn the_delimiter_is_the_one_that_fits() {
    assert_read(&[
        ("a;b\n1,5;2,5\n3,5;4,5", "a/b // 1,5/2,5 // 3,5/4,5"),
        ("a,b\nx;y,1\np;q,2", "a/b // x;y/1 // p;q/2"),
        ("a\tb\nx, y\t1\np, q\t", "a/b // x, y/1 // p, q/"),
        ("dose, mg;b\n1;2", "dose_mg/b // 1/2"),
        ("sep=;\na,b;c\n1,5;2", "a_b/c // 1,5/2"),
        ("a, b\n1, \"x, y\"\n2, z", "a/b // 1/x, y // 2/z"),
        ("| a | b |\n|---|---|\n| 1 | x |", "a/b // 1/x"),
        ("a b\n1 2\n3 4", "a/b // 1/2 // 3/4"),
        ("\"a\" \"b\"\n\"x y\" 2", "a/b // x y/2"),
        ("first name  dose\nAnn Lee     1,5\nBo          2,5", "first_name/dose // Ann Lee/1,5 // Bo/2,5"),
        ("a     b\nlongs 1\nx     2", "a/b // longs/1 // x/2"),
        ("  a    b    c\n 10         3\n  2   20", "a/b/c // 10//3 // 2/20/"),
    ]);
}

#[test]
fn one_column_is_read_whole() {
    assert_read(&[
        ("a\n1\n\n2\n", "a // 1 // 2"),
        ("a,\nx,\ny,", "a // x // y"),
        ("name\nAnn Lee\nBo Ray", "name // Ann Lee // Bo Ray"),
        ("sample name\nx\ny z", "sample_name // x // y z"),
        ("seed\nauto\n1\n2", "seed // auto // 1 // 2"),
        ("cmd\nls | wc\ncat x\npwd", "cmd // ls | wc // cat x // pwd"),
        ("a\n\"x,y\"\n\"p;q\"", "a // x,y // p;q"),
        ("# seeds to try\nseed\n1\n2", "seed // 1 // 2"),
        ("My seeds\n\nseed\n1\n2", "seed // 1 // 2"),
    ]);
}

#[test]
fn titles_and_comments_above_the_header_are_passed_over() {
    let titles = [
        "Samples\n",
        "Run 7 of the trial\nby Ann\n\n",
        "Samples, spring 2026\n\n",
        "Samples, spring 2026, by Ann\n",
        "\"Samples; spring, 2026\"\n",
        "# made by hand\n# on Monday, by Ann\n",
        "#exported\n",
    ];
    for (table, expected) in [
        ("a,b\nx,1\ny,2", "a/b // x/1 // y/2"),
        ("a;b;c\nx;1,5;p\ny;2;q", "a/b/c // x/1,5/p // y/2/q"),
        ("a\tb\tc\nx\tp\tu\ny\tq\tv", "a/b/c // x/p/u // y/q/v"),
        ("a    b\nx    1\ny    2", "a/b // x/1 // y/2"),
    ] {
        let texts = titles.map(|title| format!("{title}{table}"));
        assert_read(&texts.iter().map(|text| (&**text, expected)).collect::<Vec<_>>());
    }
    assert_read(&[
        ("Date,today,\n,,\na,b,c\n1,2,3", "a/b/c // 1/2/3"),
        ("My title\n a , b \nx,y\nz,w", "a/b // x/y // z/w"),
        ("Seeds\n\nseed\n1\n2", "seed // 1 // 2"),
        ("Samples,\n,\na,b\nx,y", "a/b // x/y"),
        ("Samples\t\t\n\t\t\na\tb\tc\nx\tp\tu", "a/b/c // x/p/u"),
        ("# a,b\n1,2", "a/b // 1/2"),
        ("# a b\n1 2\n3 4", "a/b // 1/2 // 3/4"),
        ("#SampleID\tsite\nx\tgut", "SampleID/site // x/gut"),
        ("#,site\n1,gut", "_/site // 1/gut"),
    ]);
}

#[test]
fn what_is_ragged_or_ambiguous_is_refused_with_its_line() {
    let cases = [
        ("", "line 1: is empty"),
        ("a,b\n", "line 1: no row follows"),
        ("a,b\n1,2\n\n3", "line 4: has 1 cell, and the header on line 1 has 2"),
        ("a,b\n\"x\ny\",2\n3,4,5", "line 4: has 3 cells"),
        ("a,b\n1,2,3\n4,5,6", "line 2: has 3 cells"),
        ("a,b\nx,y,z\np,q,r", "line 2: has 3 cells"),
        ("a,b,c\nx,y\n1,2", "line 2: has 2 cells"),
        ("a;b\n1,5;2\n3,5\n4,5;6", "line 3: has 1 cell"),
        ("a\tb\n1\t2\n3\t\t4", "line 3: has 3 cells"),
        ("a,   b\n1,   2,3", "line 2: has 3 cells"),
        ("a    b\n1    2\n3    4    5", "line 3: has 3 cells"),
        ("a,b\n1,2\n\nc,d,e\n3,4,5\n6,7,8", "line 4: has 3 cells"),
        ("dose\n0,5\n1,5", "line 2: has 2 cells"),
        ("name\nLee, Ann\nRay, Bo", "line 2: has 2 cells"),
        ("a,b\n1,\"x\n2,y", "line 2: a quote opens and never closes"),
        ("a,b\n1,\"x\"y", "line 2: text follows a closing quote"),
        ("a,b;c\n1,5;2", "line 1: may be parted by \",\" or by \";\""),
        ("full name\nAnn Lee\nBo Ray", "line 1: may be one column"),
        ("My seeds\nseed\n1\n2", "line 1: may be the header, or a title"),
        ("Samples, spring 2026\na,b\n1,2", "line 1: may be the header, or a title"),
        ("# name,kind\nx,y", "line 1: may be the header, or a title"),
        ("a,b,a\n1,2,3", "line 1: columns 1 and 3 are both named \"a\""),
        ("a b,a-b\n1,2", "line 1: columns 1 and 2 are both named \"a_b\""),
        (",a\n0,x\n1,y", "line 2: column 1 holds \"0\", and has no name"),
        ("x,1\ny,2", "line 1: column 2 is headed by the number 1"),
        ("a,b\n1,2\na,b\n3,4", "line 3: repeats the names"),
        ("a,b\n1,2\n3,4\n5,6\n7,8\n9,10\n\0", "line 7: holds a NUL"),
        ("PK\x03\x04", "is a workbook"),
    ];
    assert_all(&cases, |read, start| read.is_err_and(|problem| problem.starts_with(start)));
    assert!(shown(b"a\n\xc3\xa9\n\xe9", None, None).unwrap_err().starts_with("line 3: is not UTF-8"));
    let late = format!("a,b\n{}1,{}", "1,2\n".repeat(999), "x".repeat(70_000));
    assert!(shown(late.as_bytes(), None, None).unwrap_err().starts_with("line 1001: b is 70000 bytes"));
    assert!(
        shown(format!("a,b\n1,2{}x", ",".repeat(2 << 20)).as_bytes(), Some(","), None)
            .unwrap_err()
            .contains("1024 cells")
    );
    assert!(shown(&vec![b'a'; (32 << 20) + 1], None, None).unwrap_err().contains("33554433 bytes, and the limit is"));
}

#[test]
fn delimiter_and_columns_settle_a_doubt() {
    let names = ["p".to_string(), "q".into()];
    for (text, delimiter, columns, expected) in [
        ("dose\n0,5\n1,5", Some(";"), None, "dose // 0,5 // 1,5"),
        ("full name\nAnn Lee", Some(","), None, "full_name // Ann Lee"),
        ("full name\nAnn Lee", Some(" "), None, "full/name // Ann/Lee"),
        ("# name,kind\nx,y", Some(","), None, "name/kind // x/y"),
        ("a, b\n1, 2", Some(","), None, "a/b // 1/ 2"),
        ("a:b\n1:2", Some(":"), None, "a/b // 1/2"),
        ("1;2,5\n3;4,5", Some(";"), Some(&names[..]), "p/q // 1/2,5 // 3/4,5"),
        ("# no header\n1,2\n3,", None, Some(&names[..]), "p/q // 1/2 // 3/"),
        ("x y\nz w", None, Some(&names[..]), "p/q // x/y // z/w"),
        ("x y\nz w", None, Some(&names[..1]), "p // x y // z w"),
    ] {
        assert_eq!(shown(text.as_bytes(), delimiter, columns).as_deref(), Ok(expected));
    }
    assert!(shown(b"p,q\n1,2", None, Some(&names)).unwrap_err().contains("leave out columns"));
    assert!(shown(b"1,2,3", None, Some(&names)).unwrap_err().contains("has 3 cells, and columns names 2"));
}

#[test]
fn a_row_of_totals_or_units_is_refused_unless_all_rows_are_meant() {
    for (text, line, kind) in [
        ("sample,dose\ns1,1\ns2,4\nTotal,5", 4, "totals"),
        ("sample,dose\ns1,1\ns2,4\nSUM,5", 4, "totals"),
        ("sample,dose\ns1,1\ns2,4\nAverage,2.5", 4, "totals"),
        ("sample,dose\ns1,1\ns2,4\n,5", 4, "totals"),
        ("sample,dose\nTotal,5\ns1,1\ns2,4", 2, "totals"),
        ("sample,dose\ns1,1\ns2,4\nSubtotal,5\ns3,2", 4, "totals"),
        ("sample,dose\ns1,1\ns2,4\nTotal (n=2),5", 4, "totals"),
        ("sample,dose\ns1,1\nGrand Total,9", 3, "totals"),
        ("probe;dosis\na;1.000,25\nb;0,33\nSumme;1.000,6", 4, "totals"),
        ("sample,cost\na,\"$1,200\"\nb,$300\nTotal,\"$1,500\"", 4, "totals"),
        ("sample,site,dose\ns1,gut,1\ns2,skin,4\nTotal,,7", 4, "totals"),
        ("id,dose\n1,1\n2,4\nTotal,7", 4, "totals"),
        ("sample,dose\n,mg\ns1,1\ns2,4", 2, "units"),
        ("sample,dose\n,-\ns1,1", 2, "units"),
        ("a,b\nmg,s\n1,2", 2, "units"),
        ("sample,dose,heat\nunits,µg/mL,°C\ns1,1,NA\ns2,4,37", 2, "units"),
        ("sample,dose\nname,mg/kg\ns1,1", 2, "units"),
        ("sample,length\n-,[furlongs]\ns1,1", 2, "units"),
        ("speed\nm/s^2\n1\n2", 2, "units"),
    ] {
        let problem = shown(text.as_bytes(), None, None).expect_err(text);
        assert!(
            problem.starts_with(&format!("line {line}: ")) && problem.contains(&format!("row of {kind}")),
            "{problem}"
        );
        let meant = Sheet::read(text.as_bytes(), &Table { all_rows: Some(true), ..Table::default() }).unwrap();
        assert_eq!(meant.count() as usize, text.lines().count() - 1);
    }
}

#[test]
fn a_row_that_only_resembles_totals_or_units_is_a_point() {
    for text in [
        "name,n\na,1\nb,2\nc,3",
        "company,price\nShell,30\nBP,5\nTotal,60",
        "kind,n\npartial,1\ntotal,1",
        "pooling,k\nmax,1\nmean,2\nsum,3",
        "level,k\nlow,1\nhigh,3\naverage,2",
        "assay,well\nmRNA,1\nmiRNA,2\nTotal RNA,3",
        "kind,seed\na,0\nb,0\ntotal,0",
        "kind\npartial\nnone\ntotal",
        "name,n\na,1\nb,2\n,7",
        "name,depth\nbase,auto\nx,1\ny,2",
        "name,depth\n,NA\nx,1\ny,2",
        "name,size\nsmall,S\nx,1",
        "unit,dose\nmg,1\ng,2",
        "name,unit\n,mg\nx,g",
        "name,layers\n,[64]\nx,3",
    ] {
        assert_eq!(shown(text.as_bytes(), None, None), Ok(text.replace(',', "/").replace('\n', " // ")));
    }
}

#[test]
fn the_encoding_is_that_of_the_bom_or_the_one_named_or_utf_8() {
    let read = |bytes: &[u8], name: &str| shown_as(bytes, &Table { encoding: Some(name.into()), ..Table::default() });
    let moscow = b"city\r\xcc\xee\xf1\xea\xe2\xe0\r";
    assert_eq!(read(moscow, "windows-1251").unwrap(), "city // Москва");
    assert_eq!(read(b"a\nZ\xfcrich \x80", "Windows-1252").unwrap(), "a // Zürich €");
    assert_eq!(read("\u{feff}a\né".as_bytes(), "windows-1252").unwrap(), "a // é");
    assert_eq!(read(b"a\0\n\0x\0", "utf-16le").unwrap(), "a // x");
    for (refused, start) in [
        (
            shown(moscow, None, None),
            "line 2: is not UTF-8; save the file as UTF-8, or name its encoding with table.encoding",
        ),
        (shown(b"a\0\n\0x\0", None, None), "line 1: holds a NUL"),
        (read(b"a\nx\n\x81", "shift_jis"), "line 3: is not Shift_JIS"),
    ] {
        assert!(refused.as_ref().is_err_and(|problem| problem.starts_with(start)), "{refused:?}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_a_csv_writer_saves_is_read_back_byte_for_byte(
        rows in prop::collection::vec(("[0-9]{1,3}", "[a-c é,;|\t\"\n#.0-9]{0,6}", "[a-c ,;]{0,3}"), 1..8),
        delimiter in prop::sample::select(&b",;\t|"[..]),
        (crlf, quote_all, utf16, title) in any::<(bool, bool, bool, bool)>(),
    ) {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .terminator(if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') })
            .quote_style(if quote_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary })
            .from_writer(Vec::from(if title { "The samples of May\n\n" } else { "" }));
        writer.write_record(["id", "text", "last"]).unwrap();
        rows.iter().for_each(|(id, text, last)| writer.write_record([id, text, last]).unwrap());
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let bytes = if utf16 { format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.into_bytes() };
        let expected: String = rows.iter().map(|(id, text, last)| format!(" // {id}/{text}/{last}")).collect();
        prop_assert_eq!(shown_as(&bytes, &Table { all_rows: Some(true), ..Table::default() }), Ok(format!("id/text/last{expected}")));
    }

    #[test]
    fn any_text_gives_a_table_or_names_a_line(
        texts in prop::collection::vec("[ab1é #,;|\t\"\r\n-]{0,30}", 20),
        delimiter in prop::option::of("[, ]"),
        named: bool,
    ) {
        let columns = ["p".to_string(), "q".into()];
        for text in texts {
            if let Err(problem) = shown(text.as_bytes(), delimiter.as_deref(), named.then_some(&columns)) {
                prop_assert!(problem.starts_with("line "), "{}", problem);
            }
        }
    }
}
