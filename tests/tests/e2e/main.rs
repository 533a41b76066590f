//! Runs the real `slotwise` binary, with a module for each topic.

mod cases;
mod commands;
mod docs;
mod formats;
mod harness;
mod html;
mod hub;
mod inverse;
mod marks;
mod methods;
mod models;
mod serve;
