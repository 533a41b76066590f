//! Builds the binary, and runs it in a scratch folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Once};
use std::{env, fs};

use serde_json::Value;

/// Cargo builds a binary only for the tests of its own package, so it is built here, in the tests' profile.
static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let test_binary = env::current_exe().unwrap();
    let folder = test_binary.ancestors().nth(2).unwrap();
    let profile = folder.file_name().unwrap().to_str().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository());
    cargo.args(["build", "--quiet", "--bin", "slotwise", "--profile"]);
    cargo
        .arg(if profile == "debug" { "dev" } else { profile })
        .arg("--target-dir")
        .arg(folder.parent().unwrap());
    // Build scripts that watch these would run again.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    assert!(cargo.status().unwrap().success(), "the binary does not build");
    folder.join(format!("slotwise{}", env::consts::EXE_SUFFIX))
});

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Fills the cache once: processes that download the same file side by side give up waiting for one another.
pub fn download_base() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for method in ["inverse", "simbert"] {
            let train = format!("train data.txt --epochs 1 -o model --method {method}");
            Scratch::new().write("data.txt", TINY_DATA).run(&train).exits(0);
        }
    });
}

pub const TINY_DATA: &str =
    "go to [rome](city)\nfrom [oslo](city) on [monday](day)\n[friday](day) in [new york](city)\nhello\n";

/// A working folder that is removed afterwards.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// For a folder that tests share. A static is never dropped, so it lies where `cargo clean` finds it.
    pub fn lasting() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    /// Holds a tiny random BART in `base`, a BERT in `bert`, and a few labelled sentences in `data.txt`.
    pub fn with_tiny_base() -> Self {
        let scratch = Self::new();
        for (tiny, folder) in [("tiny-bart", "base"), ("tiny-bert", "bert")] {
            for file in
                fs::read_dir(repository().join("tests/reference").join(tiny)).unwrap().map(Result::unwrap)
            {
                scratch.write(
                    &format!("{folder}/{}", file.file_name().display()),
                    fs::read(file.path()).unwrap(),
                );
            }
        }
        scratch.write("data.txt", TINY_DATA);
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    /// The binary with `arguments`, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&*BINARY);
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// The page at `address` as headless Chromium has it once its scripts have run.
    pub fn browse(&self, address: &str) -> Outcome {
        let quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let mut browser = Command::new("chromium");
        browser.args(["--headless", "--dump-dom", "--virtual-time-budget=5000"]).args(quiet.split(' '));
        if Outcome::of(Command::new("id").arg("-u")).stdout.trim() == "0" {
            // Chromium refuses to start as root otherwise.
            browser.arg("--no-sandbox");
        }
        Outcome::of(browser.arg(format!("--user-data-dir={}", self.path("profile").display())).arg(address))
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "{text:?} is not in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in:\n{}", self.stderr);
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
