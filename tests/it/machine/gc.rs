//! `sandbox gc`.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::support::{Finish, as_each_user, eventually};

#[test]
fn old_runs_and_the_draft_of_a_checkout_that_is_gone_are_removed_and_no_other() {
    as_each_user(|world| {
        world.guest("head -c 3000000 /dev/zero >kept").ok();
        world.host("mkdir ../other; cd ../other; sandbox run -- touch lost; cd; rmdir other").ok();
        assert!(!world.sandbox(["gc", "--dry-run"]).done().ok().contains("would remove the draft"));
        world.host("touch -d '40 days ago' ~/.local/state/sandbox/drafts/*/generations/*").ok();
        let runs = world.sandbox(["log", "--list", "--json"]).done().json();
        let trail = File::open(runs[0]["path"].as_str().unwrap()).unwrap();
        trail.set_modified(SystemTime::now() - Duration::from_hours(40 * 24)).unwrap();

        let foreseen = || world.sandbox(["gc", "--dry-run"]).done().ok();
        eventually("both runs are over", || {
            foreseen().contains("would remove the draft") && foreseen().contains("1 old run")
        });
        let report = world.sandbox(["gc", "--json"]).done().json();
        assert_eq!(report["removed"]["runs"], 1);
        assert_eq!(report["removed"]["drafts"][0]["checkout"], world.home.join("other").to_str().unwrap());
        assert!(report["used"]["drafts"][0]["bytes"].as_u64().unwrap() >= 3_000_000);
        assert!((3_000_000..6_000_000).contains(&report["used"]["state"].as_u64().unwrap()));
        assert!(world.sandbox(["gc"]).done().ok().starts_with("nothing to remove\n"));
        world.guest("test -s kept").ok();
    });
}
