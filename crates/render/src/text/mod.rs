//! Safe, styled text, and how it is fitted to a width.

mod filter;
mod line;
mod page;
pub(crate) mod theme;

pub use filter::sanitize;
pub(crate) use filter::{Filter, is_unsafe};
pub(crate) use line::{Line, Wrap};
pub(crate) use page::Page;
