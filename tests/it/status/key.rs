//! `explain SOURCE KEY`: the key's answer, its job, its place in the queue and its failure.

use eke::time::HOUR;

use super::{CONFIG, assert_is_in, assert_shows, project, report};
use crate::support::{Project, Reply, Vendor, json};

#[test]
fn a_key_with_no_job_is_fresh_stale_or_unknown() {
    let (_vendor, project) = project(CONFIG, |reply| reply);
    project.eke(&["get", "things", "-1"]).ok();
    let why = report(&project, &["explain", "things", "-1"]);
    assert_eq!(
        json!([why["state"], why["key"]["answer"]["status"], why["key"]["job"]]),
        json!(["fresh", "found", null])
    );
    assert_is_in(&why["key"]["answer"]["expires_at"], HOUR);
    let later = project.command(&["explain", "things", "-1"]).later("2h").run();
    assert_shows(later, &["its answer is stale, and it is not queued"]);
    assert_shows(project.eke(&["explain", "things", "other"]), &["it has no answer, and it is not queued"]);
}

#[test]
fn what_is_said_to_be_ahead_of_a_key_is_fetched_before_it() {
    let (vendor, project) = project(&CONFIG.replace("[api.v]", "[api.v]\nbatch = 1\nconcurrency = 1"), |reply| reply);
    let keys = [("a", "1"), ("b", "40"), ("c", "1"), ("d", "5"), ("e", "40")];
    // The second round finds the answers of the first expired.
    for (round, (later, lane)) in [("0s", "first_look"), ("9h", "refresh")].into_iter().enumerate() {
        let eke = |arguments: &[&str]| project.command(arguments).later(later).run().ok();
        keys.iter().for_each(|(key, weight)| drop(eke(&["enqueue", "things", key, "--weight", weight])));
        let jobs = keys.map(|(key, _)| eke(&["explain", "things", key, "--json"]).json()["key"]["job"].take());
        eke(&["run", "--once"]);
        let sent = vendor.keys().split_off(round * keys.len());
        for ((key, weight), job) in keys.into_iter().zip(jobs) {
            let place = sent.iter().position(|sent| sent == key);
            assert_eq!(
                json!([job["lane"], job["weight"].to_string(), job["ahead"]]),
                json!([lane, weight, place]),
                "{key}"
            );
        }
    }
}

#[test]
fn with_refresh_the_keys_ahead_are_the_busier_ones() {
    let (_vendor, project) = project(&format!("{CONFIG}refresh = '1h'"), |reply| reply);
    let keys = [("0h", "16", 3), ("8h", "1", 4), ("10h", "32", 0), ("11h", "4", 2), ("12h", "5", 1), ("12h", "1", 5)];
    for (later, weight, place) in keys {
        project.command(&["enqueue", "things", &format!("k{place}"), "--weight", weight]).later(later).run().ok();
    }
    for place in 0..keys.len() {
        let why =
            project.command(&["explain", "things", &format!("k{place}"), "--json"]).later("12h").run().ok().json();
        assert_eq!(why["key"]["job"]["ahead"], place);
    }
}

#[test]
fn a_rejected_key_shows_the_vendors_words_while_it_waits_and_once_it_is_given_up() {
    let vendor = Vendor::start(|seen| match seen.keys().contains(&"bad".into()) {
        true => Reply::json(json!({ "message": "no such shape" })).with_status(400),
        false => Reply::json(seen.items()),
    });
    let project = Project::new(&vendor.url(), CONFIG);
    project.eke(&["get", "things", "bad"]).exits(75);
    for subject in [&["explain", "things"][..], &["explain", "things", "bad"]] {
        assert_eq!(report(&project, subject)["state"], "retrying");
        assert_shows(project.eke(subject), &["no such shape", "1 set aside"]);
    }

    project.eke(&["get", "things", "good"]).ok();
    project.eke(&["run", "--once"]).exits(1);
    assert_eq!(report(&project, &["explain", "things", "bad"])["state"], "failed");
    assert_shows(project.eke(&["explain", "things", "bad"]), &["no such shape", "`eke retry things`"]);
    assert_shows(project.eke(&["explain"]), &["things: 1 given up"]);
    assert_eq!(report(&project, &["status"])["sources"][0]["queue"]["failures"], 1);
}
