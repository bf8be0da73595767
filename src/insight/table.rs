//! A table whose figures are already in words, for a terminal or a page to lay out.

use super::figures::number;

/// How a piece of text stands out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Tone {
    #[default]
    Plain,
    Faint,
    Strong,
    Good,
    Warning,
    Bad,
}

/// A cell's text is not escaped. Whatever lays it out does that.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
    /// A figure is aligned to the right.
    pub is_figure: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub title: String,
    pub columns: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    /// Shown in place of the rows when there are none.
    pub when_empty: &'static str,
    /// A percentage for each row, which is drawn as a bar; or none at all.
    pub shares: Vec<f64>,
}

/// A row of cells. Text becomes a plain cell, and a number a figure.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::insight::table::Cell::from($cell)),*] };
}
pub(crate) use row;

impl Tone {
    pub fn cell(self, text: impl Into<String>) -> Cell {
        Cell { text: text.into(), tone: self, is_figure: false }
    }

    pub fn figure(self, text: impl Into<String>) -> Cell {
        Cell { is_figure: true, ..self.cell(text) }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Cell {
        Tone::Plain.cell(text)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Cell {
        Tone::Plain.cell(text)
    }
}

impl From<f64> for Cell {
    fn from(figure: f64) -> Cell {
        Tone::Plain.figure(number(figure))
    }
}

impl From<u64> for Cell {
    fn from(figure: u64) -> Cell {
        Cell::from(figure as f64)
    }
}

impl Table {
    /// A column's name is aligned like the cells under it.
    pub fn new(columns: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) -> Table {
        let rows = Vec::from_iter(rows);
        let columns = columns.iter().enumerate().map(|(place, name)| Cell {
            is_figure: rows.iter().filter_map(|row| row.get(place)).any(|cell| cell.is_figure),
            ..Tone::Faint.cell(*name)
        });
        Table { columns: columns.collect(), rows, ..Table::default() }
    }

    pub fn titled(self, title: &str, when_empty: &'static str) -> Table {
        Table { title: title.to_owned(), when_empty, ..self }
    }
}
