//! Runs the real `slotwise` binary, with a module for each topic.

mod commands;
mod formats;
mod harness;
mod html;
