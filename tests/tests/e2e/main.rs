//! Runs the real `slotwise` binary, with a module for each topic.
