//! The exported functions, a file for each group. The header documents them.

mod about;
mod cursor;
mod energy;
mod history;
mod inspect;
mod list;
mod maintenance;
mod named;
mod nv;
mod pin;
mod region;
mod root;
mod store;
mod stream;
mod table;
mod transaction;
mod unlogged;
mod unnamed;
