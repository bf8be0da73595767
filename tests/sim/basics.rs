//! The scheduler on a good day.

use std::time::Duration;

use eke::store::Enqueue;
use eke::time::{MINUTE, SECOND};
use eke::work::{Entitlement, Ticket, TicketId};
use serde_json::{Value, json};

use crate::driver::{Driver, START, Sent, Vendor, response};

const CONFIG: &str = r#"
    api.shop = { url = "http://127.0.0.1:1", rate = "2/s" }
    source.parts = { api = "shop", lookup = { path = "/parts", query = { ids = "{keys}" } } }
"#;

/// A read through the gateway, to the first api.
pub fn call<V: Vendor>(driver: &mut Driver<V>, entitlement: Entitlement) {
    let ticket = Ticket {
        id: TicketId::next(),
        api: driver.config.apis[0].name.clone(),
        caller: Some("script".into()),
        method: "GET".parse().unwrap(),
        path: "/parts".into(),
        endpoint: "/parts".into(),
        partition: None,
        fingerprint: 0,
        is_write: false,
        deadline: driver.now + SECOND * 10,
        entitlement: Some(entitlement),
        preferred_account: None,
        is_withdrawn: false.into(),
    };
    driver.scheduler().backlog().add(ticket.into());
    driver.turn();
}

#[test]
fn keys_go_out_in_full_batches_at_the_rate() {
    let mut sends = Vec::new();
    let mut driver = Driver::new(CONFIG, |sent: &Sent| {
        sends.push((sent.now - START, sent.flight.work.keys().len()));
        let items: Value = sent.flight.work.keys().iter().map(|key| json!({ "id": key })).collect();
        (response(200, &[], items.to_string()), Duration::from_millis(80))
    });
    let (source, keys) = (driver.source_id("parts"), (0..300).map(|key| (format!("k{key}"), 1)).collect());
    driver.write(|store, now| store.enqueue(source, keys, Enqueue::default(), now));
    driver.run_for(MINUTE);
    assert_eq!(driver.value::<i64>("SELECT count(*) FROM items WHERE status = 'found'"), 300);
    assert_eq!(sends, [0, 480, 980].map(|millis| (Duration::from_millis(millis), 100)));
}

/// As after a reload, when a call that came under the old config is still waiting.
#[test]
fn a_callers_new_budget_binds_though_an_earlier_call_had_the_old_one() {
    let mut driver = Driver::new(CONFIG, |_: &Sent| (response(200, &[], "{}"), Duration::from_millis(80)));
    for budget in ["100/h", "2/h", "2/h", "2/h"] {
        call(&mut driver, Entitlement { budget: Some(budget.parse().unwrap()), ..Entitlement::default() });
        driver.run_for(MINUTE);
    }
    assert_eq!(driver.value::<i64>("SELECT count(*) FROM requests"), 2);
}
