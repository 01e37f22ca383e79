//! The one table of all pages: sorted by any column, filtered, and paged with its position and total.
//!
//! Its state is in the page's address, under the table's name, so the tables of one page don't disturb each other.
//! Only the rows that are shown are written out, so a table may have millions.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use maud::{Markup, html};
use rayon::prelude::*;

use super::Visit;
use super::address::Address;
use super::phrase::Phrase;
use crate::heap::task;
use crate::report::document::visible;
use crate::units::{self, number};

const PAGE: usize = 50;
/// A table of so few rows is taken in at a glance, and needs no filter.
const GLANCE: usize = 10;
/// The first pages need only so many rows in order, which is much faster than sorting millions.
const FIRST_ROWS: usize = 20 * PAGE;
/// The rows that a worker takes at a time. The order of a longer table is remembered.
const BATCH: usize = 1 << 14;
/// Text sorts by so many of its first characters.
const KEY_LENGTH: usize = 160;
/// A column whose cells have no more characters than this is as narrow as they are, and is never wrapped.
const NARROW_COLUMN: usize = 20;

type Getter<'a, Row, T> = Box<dyn Fn(&Row) -> T + Sync + 'a>;

pub struct Table<'a, Row> {
    name: String,
    count: usize,
    row: Box<dyn Fn(usize) -> Row + Sync + 'a>,
    columns: Vec<Column<'a, Row>>,
    /// The column that it is sorted by at first.
    sorted_by: Option<usize>,
    page_length: usize,
}

struct Column<'a, Row> {
    title: String,
    show: Getter<'a, Row, Phrase>,
    kind: Kind<'a, Row>,
    is_right_aligned: bool,
    /// The value that would fill the bar behind a number.
    whole: Option<f64>,
}

enum Kind<'a, Row> {
    /// The filter looks at these.
    Text,
    /// Largest first, at the first click.
    Number(Getter<'a, Row, f64>),
    /// It rises with the rows' own order.
    Position,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Sort {
    column: usize,
    descending: bool,
}

/// The rows that pass the filter.
struct Selection {
    total: usize,
    /// In order, as far as they are needed. None where that is all rows in their own order.
    rows: Option<Vec<u32>>,
}

impl<'a, T: Sync> Table<'a, &'a T> {
    pub fn of(name: &str, rows: &'a [T]) -> Self {
        Self::computed(name, rows.len(), |at| &rows[at])
    }
}

impl<'a, Row> Table<'a, Row> {
    /// `name` has no dot, and differs from those of the page's other tables.
    pub fn computed(name: &str, count: usize, row: impl Fn(usize) -> Row + Sync + 'a) -> Self {
        Self { name: name.into(), count, row: Box::new(row), columns: Vec::new(), sorted_by: None, page_length: PAGE }
    }

    fn column(mut self, title: &str, kind: Kind<'a, Row>, show: impl Fn(&Row) -> Phrase + Sync + 'a) -> Self {
        let is_right_aligned = !matches!(kind, Kind::Text);
        self.columns.push(Column { title: title.into(), show: Box::new(show), kind, is_right_aligned, whole: None });
        self
    }

    pub fn text(self, title: &str, show: impl Fn(&Row) -> Phrase + Sync + 'a) -> Self {
        self.column(title, Kind::Text, show)
    }

    pub fn position(self, title: &str, show: impl Fn(&Row) -> String + Sync + 'a) -> Self {
        self.column(title, Kind::Position, move |row| show(row).into())
    }

    pub fn number(
        self,
        title: &str,
        value: impl Fn(&Row) -> f64 + Sync + 'a,
        show: impl Fn(&Row) -> Phrase + Sync + 'a,
    ) -> Self {
        self.column(title, Kind::Number(Box::new(value)), show)
    }

    /// A row with no value has an empty cell.
    pub fn bytes<T: Into<Option<u64>>>(self, title: &str, value: impl Fn(&Row) -> T + Copy + Sync + 'a) -> Self {
        self.amount(title, value, units::bytes)
    }

    pub fn count<T: Into<Option<u64>>>(self, title: &str, value: impl Fn(&Row) -> T + Copy + Sync + 'a) -> Self {
        self.amount(title, value, number)
    }

    fn amount<T: Into<Option<u64>>>(
        self,
        title: &str,
        value: impl Fn(&Row) -> T + Copy + Sync + 'a,
        write: fn(u64) -> String,
    ) -> Self {
        let key = move |row: &Row| value(row).into().map_or(-1.0, |value| value as f64);
        self.number(title, key, move |row| value(row).into().map(write).unwrap_or_default().into())
    }

    /// The table is at first sorted by the column just added.
    pub fn sorted(mut self) -> Self {
        self.sorted_by = Some(self.columns.len() - 1);
        self
    }

    /// Shows few rows at a time, since more follows on its page.
    pub fn brief(mut self) -> Self {
        self.page_length = GLANCE;
        self
    }

    /// The column just added shows its numbers as bars too.
    pub fn with_bars(mut self, whole: u64) -> Self {
        self.columns.last_mut().expect("there is a column").whole = Some(whole.max(1) as f64);
        self
    }

    /// For a column of text, just added, that holds numbers.
    pub fn right_aligned(mut self, is_right_aligned: bool) -> Self {
        self.columns.last_mut().expect("there is a column").is_right_aligned = is_right_aligned;
        self
    }

    /// The table under a heading, or nothing if it has no rows.
    pub fn section(&self, visit: &Visit, heading: &str) -> Markup {
        let is_wanted = self.count > 0 || visit.address.get(&self.parameter("filter")).is_some();
        html! { @if is_wanted { h2 { (visible(heading)) } (self.show(visit)) } }
    }

    pub fn show(&self, visit: &Visit) -> Markup {
        let (address, length) = (visit.address, self.page_length);
        let filter = address.get(&self.parameter("filter")).unwrap_or_default().trim();
        let sort = self.sort(address);
        let wanted = address.number(&self.parameter("from")).unwrap_or(1).saturating_sub(1);
        let selection = self.selection(visit, &filter.to_lowercase(), sort, wanted.saturating_add(length));
        let total = selection.total;
        let first = if wanted < total { wanted } else { total.saturating_sub(1) / length * length };
        let shown = first..total.min(first + length);
        let rows = shown.clone().map(|at| (self.row)(selection.row(at)));
        let cells: Vec<Vec<_>> =
            rows.map(|row| self.columns.iter().map(|column| column.cell(&row)).collect()).collect();
        let is_narrow = |at: usize| cells.iter().all(|row| row[at].phrase.text().chars().count() <= NARROW_COLUMN);
        let narrow: Vec<bool> = (0..self.columns.len()).map(is_narrow).collect();
        html! { section.table id=(self.name) {
            .controls {
                @if self.count > GLANCE || !filter.is_empty() {
                    (self.form(address, "filter", html! {
                        input type="search" name=(self.parameter("filter")) value=(filter) placeholder="Filter" aria-label="Filter the rows";
                        button { "Filter" }
                    }))
                }
                (self.pager(address, shown.clone(), total, true))
                @if total > length {
                    (self.form(address, "from", html! {
                        input type="number" name=(self.parameter("from")) min="1" max=(total) placeholder="Row" aria-label="Go to row";
                        button { "Go" }
                    }))
                }
            }
            .scroll { table {
                thead { tr { @for at in 0..self.columns.len() { (self.header(address, at, sort)) } } }
                tbody { @for row in &cells { tr { @for (at, cell) in row.iter().enumerate() {
                    (self.columns[at].write(cell, narrow[at]))
                } } } }
            } }
            @if total > length { .controls { (self.pager(address, shown, total, false)) } }
        } }
    }

    fn parameter(&self, what: &str) -> String {
        format!("{}.{what}", self.name)
    }

    /// The id of one of the table's links. Such a link leads to itself on the next page, and so keeps the focus.
    fn anchor(&self, control: &str) -> String {
        format!("{}-{control}", self.name)
    }

    fn first_sort(&self, column: usize) -> Sort {
        Sort {
            column,
            descending: self.columns[column].is_right_aligned && !matches!(self.columns[column].kind, Kind::Position),
        }
    }

    fn sort(&self, address: &Address) -> Option<Sort> {
        let title = address.get(&self.parameter("sort"));
        let column = self.columns.iter().position(|column| Some(&*column.title) == title).or(self.sorted_by)?;
        Some(match address.get(&self.parameter("order")) {
            Some(order) => Sort { column, descending: order == "descending" },
            None => self.first_sort(column),
        })
    }

    fn header(&self, address: &Address, at: usize, sort: Option<Sort>) -> Markup {
        let (column, sort) = (&self.columns[at], sort.filter(|sort| sort.column == at));
        let order = |descending| if descending { "descending" } else { "ascending" };
        let next = sort.map_or(self.first_sort(at).descending, |sort| !sort.descending);
        let address = address.clone().without(&self.parameter("from")).with(&self.parameter("sort"), &column.title);
        let (address, id) = (address.with(&self.parameter("order"), order(next)), self.anchor(&at.to_string()));
        html! { th.number[column.is_right_aligned] scope="col" aria-sort=[sort.map(|sort| order(sort.descending))] {
            a id=(id) href={ (address) "#" (id) } { (visible(&column.title)) }
        } }
    }

    /// A form that sets one of the table's parameters, starts at the first row, and keeps all else.
    fn form(&self, address: &Address, parameter: &str, controls: Markup) -> Markup {
        let kept = address.clone().without(&self.parameter(parameter)).without(&self.parameter("from"));
        html! { form action={ (Address::to(&address.view)) "#" (self.name) } {
            @for (name, value) in &kept.parameters { input type="hidden" name=(name) value=(value); }
            (controls)
        } }
    }

    fn pager(&self, address: &Address, shown: Range<usize>, total: usize, is_upper: bool) -> Markup {
        let length = self.page_length;
        let turn = |text: &str, rel: &str, first: usize, is_possible: bool| {
            let (address, anchor) = (address.clone().with(&self.parameter("from"), first + 1), self.anchor(rel));
            let id = is_upper.then_some(&anchor);
            html! {
                @if is_possible { a id=[id] href={ (address) "#" (anchor) } rel=(rel) { (text) } }
                @else { span.note id=[id] { (text) } }
            }
        };
        html! { p.pager {
            span.position {
                @if shown.len() < total { "Rows " (number(shown.start as u64 + 1)) "–" (number(shown.end as u64)) " of " (number(total as u64)) }
                @else { (units::count(total as u64, "row")) }
                @if total < self.count { ", filtered from " (number(self.count as u64)) }
            }
            @if shown.len() < total {
                (turn("First", "first", 0, shown.start > 0))
                (turn("Previous", "prev", shown.start.saturating_sub(length), shown.start > 0))
                (turn("Next", "next", shown.end, shown.end < total))
                (turn("Last", "last", (total - 1) / length * length, shown.end < total))
            }
        } }
    }

    /// At least the first `needed` rows are in order.
    fn selection(&self, visit: &Visit, filter: &str, sort: Option<Sort>, needed: usize) -> Arc<Selection> {
        let sort = sort.filter(|sort| sort.descending || !matches!(self.columns[sort.column].kind, Kind::Position));
        let depth = if needed <= FIRST_ROWS { FIRST_ROWS } else { usize::MAX };
        let list = visit.address.without_tables();
        let list = format!("{list} {} {:?} {filter:?}", self.name, visit.address.get(&self.parameter("like")));
        let remembered = |key: String, select: &dyn Fn() -> Selection| match self.count {
            ..=BATCH => Arc::new(select()),
            _ => visit.explorer.lists.get(&key, select),
        };
        let filtered = match filter {
            "" => Arc::new(Selection { total: self.count, rows: None }),
            _ => remembered(format!("filtered {list}"), &|| self.filtered(filter)),
        };
        match sort {
            Some(sort) => {
                remembered(format!("sorted {list} {sort:?} {depth}"), &|| self.ordered(&filtered, sort, depth))
            }
            None => filtered,
        }
    }

    fn filtered(&self, filter: &str) -> Selection {
        let texts = || self.columns.iter().filter(|column| matches!(column.kind, Kind::Text));
        let passes = |row: &Row| texts().any(|column| (column.show)(row).text().to_lowercase().contains(filter));
        let rows = in_batches("Filtering the rows", self.count, |batch| {
            batch.filter(|&at| passes(&(self.row)(at))).map(|at| at as u32).collect()
        });
        Selection { total: rows.len(), rows: Some(rows) }
    }

    fn ordered(&self, selection: &Selection, sort: Sort, depth: usize) -> Selection {
        let column = &self.columns[sort.column];
        let rows = match &column.kind {
            Kind::Position => first_in_order(selection, |at| at, usize::cmp, sort, depth),
            Kind::Number(value) => first_in_order(selection, |at| value(&(self.row)(at)), f64::total_cmp, sort, depth),
            Kind::Text => {
                let key = |at| TextKey::of(&(column.show)(&(self.row)(at)));
                first_in_order(selection, key, TextKey::compare, sort, depth)
            }
        };
        Selection { total: selection.total, rows: Some(rows) }
    }
}

impl Selection {
    fn row(&self, at: usize) -> usize {
        self.rows.as_ref().map_or(at, |rows| rows[at] as usize)
    }
}

struct Cell {
    phrase: Phrase,
    /// The length of its bar, in percent.
    share: Option<f64>,
}

impl<Row> Column<'_, Row> {
    fn cell(&self, row: &Row) -> Cell {
        let share = match (&self.kind, self.whole) {
            (Kind::Number(value), Some(whole)) => Some((100.0 * value(row) / whole).clamp(0.0, 100.0)),
            _ => None,
        };
        Cell { phrase: (self.show)(row), share }
    }

    fn write(&self, cell: &Cell, is_narrow: bool) -> Markup {
        let bar = cell.share.map(|share| format!("--share:{share:.1}%"));
        html! { td.number[self.is_right_aligned].short[is_narrow].bar[bar.is_some()] style=[bar] data-title=(visible(&self.title)) {
            @if !cell.phrase.is_empty() { (cell.phrase) }
        } }
    }
}

/// Text that starts with a number sorts by that. Other text, such as `NULL`, counts as less than any number.
struct TextKey {
    number: f64,
    text: String,
}

impl TextKey {
    fn of(phrase: &Phrase) -> Self {
        let text: String = phrase.text().chars().take(KEY_LENGTH).flat_map(char::to_lowercase).collect();
        let number = text.split(' ').next().and_then(|word| word.parse::<f64>().ok());
        Self { number: number.filter(|number| !number.is_nan()).unwrap_or(f64::NEG_INFINITY), text }
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.number.total_cmp(&other.number).then_with(|| self.text.cmp(&other.text))
    }
}

/// Goes through `count` rows on all cores, and joins what each batch gives.
fn in_batches<T: Send>(activity: &'static str, count: usize, work: impl Fn(Range<usize>) -> Vec<T> + Sync) -> Vec<T> {
    // A short table must not wait for workers that a long one keeps busy.
    if count <= BATCH {
        return work(0..count);
    }
    let (starts, mut found) = (Vec::from_iter((0..count).step_by(BATCH)), Vec::new());
    for some in starts.chunks(2 * rayon::current_num_threads()) {
        task::advance(activity, some[0], count);
        found.par_extend(some.par_iter().flat_map_iter(|&start| work(start..count.min(start + BATCH))));
    }
    found
}

/// The first `depth` rows by their keys. Equal ones keep their own order.
fn first_in_order<Key: Send>(
    selection: &Selection,
    key: impl Fn(usize) -> Key + Sync,
    compare: impl Fn(&Key, &Key) -> Ordering + Sync,
    sort: Sort,
    depth: usize,
) -> Vec<u32> {
    let order = |a: &(Key, u32), b: &(Key, u32)| {
        let by_key = compare(&a.0, &b.0);
        if sort.descending { by_key.reverse() } else { by_key }.then(a.1.cmp(&b.1))
    };
    let foremost = |mut keys: Vec<(Key, u32)>| {
        if depth < keys.len() {
            keys.select_nth_unstable_by(depth, order);
            keys.truncate(depth);
        }
        keys
    };
    let mut keys = foremost(in_batches("Sorting the rows", selection.total, |batch| {
        foremost(batch.map(|at| selection.row(at)).map(|row| (key(row), row as u32)).collect())
    }));
    keys.sort_unstable_by(order);
    keys.into_iter().map(|(_, row)| row).collect()
}
