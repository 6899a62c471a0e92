//! The trail of a running sandbox, which any of the supervisor's threads can add to.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::chain::Writer;
use super::conceal::{Concealer, own_credentials, sounds_secret};
use super::event::{self, Decision, Ending, Event, Exec, FileChange, Record, Start, VERSION, spelled};
use super::flood::Flood;
use super::points::Point;
use super::{Report, Tracer, store};
use crate::checkout::Checkout;
use crate::draft::ChangedPath;
use crate::error::hinted;
use crate::policy::network::{NetAction, NetEvent};
use crate::policy::{Enforcement, Hit, Policy, names_variable};
use crate::state::Dirs;

/// Of a host, a path or a reason. The guest chooses them.
const LONGEST_TEXT: usize = 1_024;

/// What the first record says.
pub struct Opening<'a> {
    pub dirs: &'a Dirs,
    pub checkout: &'a Checkout,
    pub policy: &'a Policy,
    pub enforcement: Enforcement,
    pub image_digest: Option<String>,
    /// Of a long-lived sandbox.
    pub name: Option<String>,
}

#[derive(Clone)]
pub struct Trail {
    book: Arc<Mutex<Book>>,
    tracer: Arc<Tracer>,
}

struct Book {
    writer: Writer,
    concealer: Concealer,
    private_env: Vec<String>,
    flood: Flood,
    report: Report,
    /// Records that the disk had no room for.
    unwritten: u64,
}

impl Trail {
    /// `on_hit` is called once if the guest reaches its process limit, which only its trace shows.
    /// It must end the sandbox, and must not wait for a thread that uses the trail.
    pub fn begin(opening: Opening<'_>, tracer: Tracer, on_hit: impl FnOnce(Hit) + Send + 'static) -> Result<Self> {
        let Opening { dirs, checkout, policy, enforcement, image_digest, name } = opening;
        let mut concealer = Concealer::default();
        own_credentials().iter().for_each(|(name, value)| concealer.add(name.as_bytes(), value));
        let policy_record = event::policy_record(policy, |text| concealer.text(text));
        let time = Timestamp::now();
        let cannot = || hinted("cannot start the audit trail", "if the disk is full, `sandbox gc` may make room");
        let (run, path, file) = store::create(dirs, checkout, time).with_context(cannot)?;
        let checkout = checkout.root.clone();
        let start = Start { version: VERSION, run, checkout, name, image_digest, enforcement, policy: policy_record };
        let (mut writer, mut record, mut report) =
            (Writer::new(file), Record { seq: 0, time, event: Event::Start(start) }, Report::default());
        writer.append(&mut record).inspect_err(|_| drop(std::fs::remove_file(path))).with_context(cannot)?;
        report.note(&record);

        let private_env = policy.private_env.clone();
        let book = Arc::new(Mutex::new(Book {
            writer,
            concealer,
            private_env,
            flood: Flood::default(),
            report,
            unwritten: 0,
        }));
        let (traced, pids, mut on_hit) = (book.clone(), policy.limits.pids, Some(on_hit));
        tracer.attach(move |point| match point {
            // With fewer, the guest has met a lower limit of its own.
            Point::ForkRefused { made } if made >= pids => {
                if let Some(on_hit) = on_hit.take() {
                    lock(&traced).add(Event::Limit(Hit::Pids { count: pids }));
                    on_hit(Hit::Pids { count: pids });
                }
            }
            point => lock(&traced).trace(point),
        });
        Ok(Self { book, tracer: Arc::new(tracer) })
    }

    /// From now on `value` is recorded as `${name}`, wherever it turns up.
    pub fn conceal(&self, name: &str, value: &[u8]) {
        lock(&self.book).concealer.add(name.as_bytes(), value);
    }

    /// Call it before the command is sent. `env` is not recorded: it tells which values to keep out.
    pub fn command(&self, id: u64, argv: &[OsString], env: &[(OsString, OsString)], cwd: &OsString) {
        self.tracer.drain();
        let book = &mut *lock(&self.book);
        for (name, value) in env.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())) {
            if sounds_secret(name) || book.private_env.iter().any(|pattern| names_variable(pattern, name)) {
                book.concealer.add(name, value);
            }
        }
        let argv = book.concealer.arguments(&argv.iter().map(|argument| argument.as_bytes()).collect::<Vec<_>>());
        book.add(Event::Command { id, argv, cwd: spelled(cwd.as_bytes()) });
    }

    pub fn command_exit(&self, id: u64, status: u8) {
        self.tracer.settle();
        lock(&self.book).add(Event::CommandExit { id, status, guests_word: true });
    }

    pub fn net(&self, mut event: NetEvent) {
        self.tracer.drain();
        let book = &mut *lock(&self.book);
        // A variable that holds just a host's name, such as `DB_HOST`, must not make the record of that host useless.
        let is_named = event.allowed && event.rule.as_ref().is_some_and(|rule| rule.contains(&event.host));
        let host = (!is_named).then_some(&mut event.host);
        let path = if let NetAction::Request { path, .. } = &mut event.action { Some(path) } else { None };
        let refusal = event.refusal.iter_mut().flat_map(|refusal| {
            [Some(&mut refusal.what), refusal.why.as_mut(), refusal.flag.as_mut()].into_iter().flatten()
        });
        for text in host.into_iter().chain(path).chain(&mut event.reason).chain(refusal) {
            *text = book.concealer.text(&*text).chars().take(LONGEST_TEXT).collect();
        }
        book.add(Event::Net { decision: if event.allowed { Decision::Allow } else { Decision::Deny }, net: event });
    }

    /// `paths` are all that changed and that git does not ignore. `ignored` counts the rest.
    pub fn changes(&self, paths: &[ChangedPath], ignored: usize) {
        if paths.len() + ignored > 0 {
            self.tracer.drain();
            let book = &mut *lock(&self.book);
            for changed in paths {
                book.add(Event::File(FileChange { path: spelled(changed.path.as_bytes()), change: changed.kind }));
            }
            book.add(Event::Changes { total: paths.len() as u64, ignored: ignored as u64 });
        }
    }

    /// A limit that is already on record is not recorded again, except a timeout, which is each command's own.
    pub fn limit(&self, hit: Hit) {
        let book = &mut *lock(&self.book);
        if matches!(hit, Hit::Timeout { .. }) || !book.report.limits_hit.contains(&hit) {
            book.add(Event::Limit(hit));
        }
    }

    /// The limits reached so far.
    pub fn limits_hit(&self) -> Vec<Hit> {
        self.tracer.drain();
        lock(&self.book).report.limits_hit.clone()
    }

    /// Writes the last record. Whatever other threads add afterwards is dropped.
    pub fn close(&self, ending: Ending) -> Report {
        self.tracer.settle();
        let book = &mut *lock(&self.book);
        if let Some(summary) = book.flood.summary(true) {
            book.write(summary);
        }
        book.write(Event::End(ending));
        book.writer.unlock();
        let lost_events = book.report.lost_events + book.unwritten;
        Report { log_hash: Some(book.writer.hash().into()), lost_events, ..book.report.clone() }
    }
}

fn lock(book: &Mutex<Book>) -> MutexGuard<'_, Book> {
    book.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Book {
    fn trace(&mut self, point: Point) {
        let event = match point {
            Point::Exec { pid, parent, path, argv, cwd } => Event::Exec(Exec {
                pid,
                parent,
                path: self.concealer.text(path),
                argv: self.concealer.arguments(&argv),
                guests_word: cwd.is_none(),
                cwd: cwd.map(|cwd| self.concealer.text(cwd)),
            }),
            Point::Failed { pid, status } => Event::ProcessExit { pid, status },
            Point::Lost { count, cause } => Event::Lost { count, cause: cause.into() },
            Point::ForkRefused { .. } => return,
        };
        self.add(event);
    }

    fn add(&mut self, event: Event) {
        if let Some(event) = if self.flood.admits(&event) { Some(event) } else { self.flood.summary(false) } {
            self.write(event);
        }
    }

    fn write(&mut self, event: Event) {
        if self.report.ended.is_some() {
            return;
        }
        let time = Timestamp::now();
        if self.unwritten > 0 {
            let event = Event::Lost { count: self.unwritten, cause: "the trail could not be written".into() };
            let mut lost = Record { seq: 0, time, event };
            if self.writer.append(&mut lost).is_ok() {
                self.report.note(&lost);
                self.unwritten = 0;
            }
        }
        let mut record = Record { seq: 0, time, event };
        match self.writer.append(&mut record) {
            Ok(bytes) => self.flood.spend(&record.event, bytes),
            Err(_) => self.unwritten += 1,
        }
        self.report.note(&record);
    }
}
