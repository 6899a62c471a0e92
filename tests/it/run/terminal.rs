//! Runs in a real terminal, which tmux provides.

use crate::support::{Finish, World, eventually};

struct Screen<'a>(&'a World);

impl<'a> Screen<'a> {
    fn open(world: &'a World) -> Self {
        let screen = Self(world);
        screen.tmux(&["new-session", "-d", "-x", "100", "-y", "30", "env PS1='host> ' bash --norc"]);
        screen.shows("host>");
        screen
    }

    fn tmux(&self, args: &[&str]) -> String {
        self.0.command("tmux").args(["-f", "/dev/null", "-S"]).arg(self.0.base.join("tmux")).args(args).done().ok()
    }

    fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]);
        self.press("Enter");
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Waits for a line that starts with `text`.
    #[track_caller]
    fn shows(&self, text: &str) {
        eventually(text, || {
            self.tmux(&["capture-pane", "-p"]).lines().any(|line| line.trim_start_matches("^C").starts_with(text))
        });
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        eprintln!("{}", self.tmux(&["capture-pane", "-p"]));
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn the_command_has_a_terminal_with_its_size_and_hears_of_a_resize() {
    let world = World::new();
    let screen = Screen::open(&world);
    screen.enter("sandbox run -- sh -c 'trap \"stty size\" WINCH; test -t 0 -a -t 1 -a -t 2 && stty size < /dev/tty; while :; do sleep 0.1; done'");
    screen.shows("30 100");
    screen.tmux(&["resize-window", "-x", "90", "-y", "20"]);
    screen.shows("20 90");
}

#[test]
fn ctrl_c_reaches_the_command_and_the_terminal_is_restored() {
    let world = World::new();
    let screen = Screen::open(&world);
    screen.enter("a=$(stty -g); sandbox run -- sh -c 'stty -echo; echo ready; exec sleep 100'; echo status $?; [ $a = $(stty -g) ] && echo restored");
    screen.shows("ready");
    screen.press("C-c");
    screen.shows("status 130");
    screen.shows("restored");
}

#[test]
fn ctrl_z_suspends_the_run_and_fg_resumes_it() {
    let world = World::new();
    let screen = Screen::open(&world);
    screen.enter("sandbox run -- sh -c 'echo ready; read line; echo got $line'");
    screen.shows("ready");
    screen.press("C-z");
    screen.shows("[1]+  Stopped");
    screen.enter("fg");
    screen.shows("sandbox run --");
    screen.enter("more");
    screen.shows("got more");
}

#[test]
fn with_no_command_a_shell_opens_and_has_job_control() {
    let world = World::new();
    let screen = Screen::open(&world);
    screen.enter("SHELL=/bin/bash sandbox run --env PS1='guest> '; echo status $?");
    screen.shows("guest>");
    screen.enter("sh -c 'echo ready; exec sleep 100'");
    screen.shows("ready");
    screen.press("C-z");
    screen.shows("[1]+  Stopped");
    screen.enter("kill -9 %1; wait; echo on $HOSTNAME");
    screen.shows("on sandbox");
    screen.enter("exit 3");
    screen.shows("status 3");
}

#[test]
fn a_clipboard_write_is_dropped_on_a_terminal_and_kept_in_a_pipe() {
    let world = World::new();
    world.write("copy", "\x1b]52;c;aGk=\x07copied\n");
    let screen = Screen::open(&world);
    screen.tmux(&["set", "-g", "set-clipboard", "on"]);
    screen.enter("sandbox run -- cat copy; echo status $?");
    screen.shows("copied");
    screen.shows("status 0");
    assert_eq!(screen.tmux(&["list-buffers"]), "");
    screen.enter("sandbox run -- cat copy | cat");
    eventually("the clipboard", || screen.tmux(&["list-buffers"]).contains("hi"));
}

#[test]
fn typed_input_reaches_a_command_whose_output_is_piped() {
    let world = World::new();
    let screen = Screen::open(&world);
    screen.enter("sandbox run -- sh -c 'echo ready >&2; sort' | tr a-z A-Z");
    screen.shows("ready");
    screen.enter("typed");
    screen.press("C-d");
    screen.shows("TYPED");
}

#[test]
fn ctrl_c_stops_a_calling_script_too() {
    let world = World::new();
    let screen = Screen::open(&world);
    screen.enter("bash -c 'sandbox run -- sh -c \"echo ready; exec sleep 100\"; touch went-on'");
    screen.shows("ready");
    screen.press("C-c");
    screen.shows("host>");
    eventually("the end", || world.sandbox(["ps", "--json"]).done().ok() == "[]\n");
    eventually("the prompt", || screen.tmux(&["capture-pane", "-p"]).trim_end().ends_with("host>"));
    screen.enter("echo status $?");
    screen.shows("status 130");
    assert!(!world.exists("went-on"));
}

#[test]
fn backspace_erases_a_whole_character() {
    let world = World::new();
    let screen = Screen::open(&world);
    screen.enter("sandbox run -- sh -c 'echo ready; head -n 1 | od -An -tx1 | tr -d \" \"'");
    screen.shows("ready");
    screen.tmux(&["send-keys", "-H", "c3", "a9", "c3", "a9", "7f", "61", "0d"]);
    screen.shows("c3a9610a");
}
