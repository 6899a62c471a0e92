//! Submitting the Job, or finding it again, and gathering its pods' verdicts as they end.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::manifest::CONTAINER;
use super::order::read_verdict;
use super::{Kubectl, Manifests, Order};
use crate::batch::pool::until_signal;
use crate::batch::repo::Source;
use crate::batch::{Event, Finished, Row};
use crate::error::hinted;
use crate::text::GuestText;

const POLL: Duration = Duration::from_secs(1);
/// How often to look for the reason why pods do not start.
const DIAGNOSIS: Duration = Duration::from_secs(5);
/// How long the API server may stay out of reach.
const PATIENCE: Duration = Duration::from_secs(120);
/// The most indexes to name in one selector.
const PAGE: usize = 50;
/// On a Job whose table has been printed. The same command line is then a new batch.
const REPORTED: &str = "sandbox/reported";
const INDEX: &str = "batch.kubernetes.io/job-completion-index";

struct Follower<'a> {
    kubectl: &'a Kubectl,
    order: &'a Order,
    name: &'a str,
    uid: String,
    rows: Vec<Row>,
    gathered: BTreeSet<usize>,
    said: BTreeSet<String>,
    tell: &'a mut dyn FnMut(Event<'_>),
}

/// Returns when the Job has ended. A signal suspends it, and the same call then resumes it.
pub fn follow(
    kubectl: &Kubectl,
    manifests: &Manifests,
    order: &Order,
    sources: &[Source],
    tell: &mut dyn FnMut(Event<'_>),
) -> Result<Finished> {
    let name = &manifests.name;
    let uid = submit(kubectl, manifests)?;
    tell(Event::Notice(format!("following the Job {name}")));
    let rows = sources.iter().map(|source| Row::pending(source.to_string())).collect();
    let mut follower =
        Follower { kubectl, order, name, uid, rows, gathered: BTreeSet::new(), said: BTreeSet::new(), tell };
    let signal = until_signal(follower.watch())?;
    let change = match signal {
        Some(_) => json!({ "spec": { "suspend": true } }),
        None => json!({ "metadata": { "annotations": { REPORTED: "true" } } }),
    };
    if let Err(error) = patch(kubectl, name, &change) {
        follower.notice(&format!("cannot update the Job {name}, which stays as it is: {error:#}"));
    }
    Ok(Finished { rows: follower.rows, signal })
}

fn patch(kubectl: &Kubectl, name: &str, change: &Value) -> Result<()> {
    kubectl.call(&["patch", "job", name, "--type=merge", "--patch", &change.to_string()], None).map(drop)
}

fn remove(kubectl: &Kubectl, name: &str) -> Result<()> {
    kubectl.call(&["delete", "job,secret", name, "--ignore-not-found"], None).map(drop)
}

/// The Job's uid.
fn submit(kubectl: &Kubectl, Manifests { name, job, secret }: &Manifests) -> Result<String> {
    let mut found = kubectl.json(&["get", "job", name, "--ignore-not-found"], None)?;
    if !found["metadata"]["annotations"][REPORTED].is_null() {
        remove(kubectl, name)?;
        found = Value::Null;
    }
    let is_new = found.is_null();
    if is_new {
        found = kubectl.json(&["create"], Some(job))?;
    } else if found["spec"]["suspend"] == true {
        patch(kubectl, name, &json!({ "spec": { "suspend": false } }))?;
    }
    let uid = found["metadata"]["uid"].as_str().context("the Job has no uid")?;
    // It comes second so that the Job can own it, and take it along when it goes. Pods wait for it.
    let mut secret = secret.clone();
    secret["metadata"]["ownerReferences"] =
        json!([{ "apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid }]);
    if let Err(error) = kubectl.call(&["apply", "--server-side", "--field-manager=sandbox"], Some(&secret)) {
        // Its pods would wait for ever, and hold what they asked for.
        is_new.then(|| kubectl.call(&["delete", "job", name], None));
        let hint = "you need the right to create and patch Secrets, and room in the quota; or use another --namespace";
        bail!(error.context(hinted("cannot store the Job's list and command", hint)));
    }
    Ok(uid.into())
}

impl Follower<'_> {
    async fn watch(&mut self) -> Result<()> {
        let (mut heard, mut diagnosed) = (Instant::now(), Instant::now());
        loop {
            match self.look() {
                Ok(true) => return Ok(()),
                Ok(false) => heard = Instant::now(),
                Err(error) if heard.elapsed() < PATIENCE => self.notice(&format!("{error:#}; trying again")),
                Err(error) => bail!(error.context(hinted("lost sight of the Job", "the same command finds it again"))),
            }
            if diagnosed.elapsed() > DIAGNOSIS {
                self.diagnose()?;
                diagnosed = Instant::now();
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Gathers the shares that have ended since the last look, and says whether all have.
    fn look(&mut self) -> Result<bool> {
        let job = self.kubectl.json(&["get", "job", self.name, "--ignore-not-found"], None)?;
        let status = &job["status"];
        let is_end = |one: &&Value| one["status"] == "True" && (one["type"] == "Complete" || one["type"] == "Failed");
        let is_over = job["metadata"]["uid"] != self.uid || each(&status["conditions"]).any(|one| is_end(&one));
        let ended: BTreeSet<_> =
            [&status["completedIndexes"], &status["failedIndexes"]].into_iter().flat_map(indexes).collect();
        let is_new = |index: &usize| (is_over || ended.contains(index)) && !self.gathered.contains(index);
        let new: Vec<usize> = (0..self.order.shares()).filter(is_new).collect();
        for page in new.chunks(PAGE) {
            let named = page.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
            let selector = format!("--selector={},{INDEX} in ({named})", self.own_pods());
            let pods = self.kubectl.json(&["get", "pods", &selector], None)?;
            for &index in page {
                let label = index.to_string();
                self.gather(
                    index,
                    each(&pods["items"]).filter(|pod| pod["metadata"]["labels"][INDEX] == label).collect(),
                );
            }
        }
        Ok(is_over)
    }

    /// The last try that has a verdict speaks for the share.
    fn gather(&mut self, index: usize, mut pods: Vec<&Value>) {
        pods.sort_by_key(|pod| (pod["status"]["phase"] == "Succeeded", pod["metadata"]["creationTimestamp"].as_str()));
        let range = self.order.range(index);
        let read =
            |pod: &Value| read_verdict(ending(pod)["message"].as_str()?).filter(|rows| rows.len() == range.len());
        let verdict = pods.iter().rev().find_map(|pod| Some((*pod, read(pod)?)));
        let pod = verdict.as_ref().map(|(pod, _)| *pod).or(pods.last().copied());
        let log =
            pod.and_then(|pod| Some(self.kubectl.line(&["logs", pod["metadata"]["name"].as_str()?, "-c", CONTAINER])));
        let mut told = verdict.into_iter().flat_map(|(_, rows)| rows);
        for row in &mut self.rows[range] {
            let result = told.next().unwrap_or_default();
            let result = if result.status == row.status { result.failed(silence(pod)) } else { result };
            *row = Row { repo: std::mem::take(&mut row.repo), log: log.clone(), ..result };
            (self.tell)(Event::Ended(row));
        }
        self.gathered.insert(index);
    }

    /// A Job whose pods are refused or cannot start shows nothing of that in its own status.
    fn diagnose(&mut self) -> Result<()> {
        let list = |args: &[&str]| self.kubectl.json(args, None).unwrap_or_default();
        let refused = format!("--field-selector=involvedObject.uid={},reason=FailedCreate", self.uid);
        let events = list(&["get", "events", &refused]);
        let pods = list(&["get", "pods", "--selector", &self.own_pods(), "--field-selector=status.phase=Pending"]);
        for message in each(&events["items"]).filter_map(|event| event["message"].as_str()) {
            // Each try names a new pod.
            let why = message.split_once("is forbidden: ").map_or(message, |(_, why)| why);
            if why.contains("violates PodSecurity") || why.contains("RuntimeClass") {
                remove(self.kubectl, self.name)?;
                let hint = if why.contains("RuntimeClass") {
                    "`kubectl get runtimeclass` lists the values for --runtime-class"
                } else {
                    "name profiles on the nodes with --seccomp-profile and --apparmor-profile, or use another --namespace"
                };
                bail!(hinted(format!("the cluster refuses the pods: {}", GuestText::new(why)), hint));
            }
            self.notice(&format!("a pod was refused: {why}"));
        }
        for status in each(&pods["items"]).map(|pod| &pod["status"]) {
            let unplaced = each(&status["conditions"]).filter(|condition| condition["reason"] == "Unschedulable");
            let states = unplaced.chain(each(&status["containerStatuses"]).map(|one| &one["state"]["waiting"]));
            for message in states.filter_map(|state| state["message"].as_str()) {
                self.notice(&format!("a pod cannot start yet: {message}"));
            }
        }
        Ok(())
    }

    fn own_pods(&self) -> String {
        format!("batch.kubernetes.io/controller-uid={}", self.uid)
    }

    fn notice(&mut self, text: &str) {
        if self.said.insert(text.into()) {
            (self.tell)(Event::Notice(GuestText::new(text).to_string()));
        }
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn ending(pod: &Value) -> &Value {
    let own = each(&pod["status"]["containerStatuses"]).find(|status| status["name"] == CONTAINER);
    own.map_or(&Value::Null, |status| &status["state"]["terminated"])
}

/// Why a repository has no result.
fn silence(pod: Option<&Value>) -> String {
    let Some(pod) = pod else { return "its pod was removed before its result was read".into() };
    let (ending, status) = (ending(pod), &pod["status"]);
    let words = [&status["reason"], &status["message"], &ending["reason"]].into_iter().filter_map(Value::as_str);
    let words: Vec<_> =
        words.map(String::from).chain(ending["exitCode"].as_i64().map(|code| format!("exit {code}"))).collect();
    format!("its pod left no result ({})", words.join(", "))
}

/// From the form `1,3-5`.
fn indexes(list: &Value) -> impl Iterator<Item = usize> {
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.as_str().unwrap_or_default().split(',').filter_map(span).flatten()
}
