//! The results as small bar charts, one for each row, each on its own scale.

use std::fmt::Write;

use crate::contenders::Contender;
use crate::{Row, milliseconds};

const PANEL: (usize, usize) = (420, 140);
const LONGEST_BAR: f64 = 230.0;

pub fn draw(rows: &[Row]) -> String {
    let (width, height) = (2 * PANEL.0, rows.len().div_ceil(2) * PANEL.1 + 10);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    for (index, row) in rows.iter().enumerate() {
        let (left, top) = (index % 2 * PANEL.0 + 10, index / 2 * PANEL.1 + 22);
        let title = row.name.replace('&', "&amp;").replace('<', "&lt;");
        writeln!(svg, "<text x='{left}' y='{top}' font-weight='bold'>{title}</text>").unwrap();
        let slowest = row.times.iter().flatten().max().copied().unwrap_or_default();
        for (place, (contender, time)) in Contender::ALL.iter().zip(&row.times).enumerate() {
            let (x, y) = (left + 105, top + 18 * (place + 1));
            let length = time.map_or(0.0, |time| LONGEST_BAR * time.div_duration_f64(slowest)).ceil() as usize;
            let colour = if matches!(contender, Contender::Warm | Contender::Cold) { "#1f6feb" } else { "#9aa4af" };
            let label = time.map_or("fails".into(), |time| milliseconds(time) + " ms");
            writeln!(
                svg,
                "<text x='{left}' y='{y}'>{}</text><rect x='{x}' y='{}' width='{length}' height='13' fill='{colour}'/>\
                 <text x='{}' y='{y}'>{label}</text>",
                contender.name(),
                y - 11,
                x + length + 5
            )
            .unwrap();
        }
    }
    svg + "</svg>\n"
}
