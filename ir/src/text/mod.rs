//! The `.kf` language: parsing it into a graph, and printing a graph in it.

mod arguments;
mod arithmetic;
mod blocks;
mod calls;
mod expression;
mod irregular;
mod item;
mod lex;
mod parse;
mod precision;
mod print;
mod statistics;
mod windows;

pub use item::Item;
