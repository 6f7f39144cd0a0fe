//! Draws each case's times as ratios to its best rival, on a logarithmic axis.

use super::Measured;

const ROW: f64 = 13.0;
const TOP: f64 = 56.0;
const AXIS_LEFT: f64 = 250.0;
const AXIS_RIGHT: f64 = 740.0;
const TICKS: [f64; 7] = [0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 4.0];
const SERIES: [(&str, &str); 4] = [
    ("lower bound", "#999999"),
    ("best rival that deals packs", "#009e73"),
    ("sweepgrid, cold", "#e69f00"),
    ("sweepgrid, warm", "#0072b2"),
];

/// Returns the horizontal position of a ratio. A ratio beyond the axis is drawn at the axis's end.
fn x(ratio: f64) -> f64 {
    let (least, most) = (TICKS[0], TICKS[TICKS.len() - 1]);
    AXIS_LEFT + (AXIS_RIGHT - AXIS_LEFT) * (ratio.clamp(least, most) / least).ln() / (most / least).ln()
}

pub fn svg(cases: &[Measured]) -> String {
    let bottom = TOP + ROW * cases.len() as f64;
    let dot = |x: f64, y: f64, colour| format!(r#"<circle cx="{x:.1}" cy="{y}" r="3.5" fill="{colour}"/>"#);
    let text = |x: f64, y: f64, anchor, words: &str| {
        format!(r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}">{words}</text>"#)
    };
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {}" font-family="sans-serif" font-size="11">"#,
            bottom + 24.0
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(10.0, 16.0, "start", "Time to the last result, as a ratio to the best rival of the case. Left is sooner."),
    ];
    for (left, (name, colour)) in [14.0, 120.0, 310.0, 440.0].into_iter().zip(SERIES) {
        parts.extend([dot(left, 32.0, colour), text(left + 8.0, 36.0, "start", name)]);
    }
    for tick in TICKS {
        let colour = if tick == 1.0 { "black" } else { "#dddddd" };
        parts.push(format!(r#"<path d="M{:.1} {}V{bottom}" stroke="{colour}"/>"#, x(tick), TOP - ROW / 2.0));
        parts.push(text(x(tick), bottom + 14.0, "middle", &tick.to_string()));
    }
    for (case, y) in cases.iter().zip(std::iter::successors(Some(TOP), |y| Some(y + ROW))) {
        let dealt = case.rivals[..3].iter().map(|rival| rival.time).fold(f64::INFINITY, f64::min);
        parts.push(text(
            AXIS_LEFT - 12.0,
            y + 4.0,
            "end",
            &format!("{}, {}", case.world, case.work).replace(['&', '<'], "?"),
        ));
        let times = [case.bound, dealt, case.cold, case.warm];
        parts.extend(times.into_iter().zip(SERIES).map(|(time, (_, colour))| dot(x(time / case.best()), y, colour)));
    }
    parts.join("\n") + "\n</svg>\n"
}
