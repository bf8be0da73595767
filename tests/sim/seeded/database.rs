//! The databases that runs take place in. Making the schema and preparing the statements is a third of a run's time, so
//! a database is emptied and used again.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use eke::store::Store;

use super::audit::rows;

/// A turn is made to fail when it writes to one of these, by a row in the table `failing`.
pub const WRITES: &[&str] =
    &["INSERT ON ledger", "UPDATE ON ledger", "INSERT ON answers", "UPDATE ON passes", "UPDATE ON targets"];

thread_local! {
    /// By whether their writes can be made to fail, which slows each write.
    static SPARE: RefCell<BTreeMap<bool, Store>> = RefCell::default();
}

pub fn empty(path: &Path, can_fail: bool) -> Store {
    SPARE.with_borrow_mut(|spare| spare.remove(&can_fail)).unwrap_or_else(|| {
        let store = Store::in_memory(path).unwrap();
        let mut sql =
            "CREATE TEMP TABLE failing (write TEXT); CREATE TEMP TABLE first_meta AS SELECT * FROM meta;".to_owned();
        for write in WRITES.iter().filter(|_| can_fail) {
            sql += &format!(
                "CREATE TEMP TRIGGER '{write}' AFTER {write} WHEN '{write}' IN failing
                 BEGIN SELECT RAISE(ABORT, 'disk full'); END;"
            );
        }
        store.connection().execute_batch(&sql).unwrap();
        store
    })
}

/// Keeps it for this thread's next run.
pub fn recycle(store: Store) {
    let database = store.connection();
    let tables = rows::<(String,)>(database, "SELECT name FROM sqlite_schema WHERE type = 'table'", []);
    let steps = tables.iter().map(|(table,)| format!("DELETE FROM {table}"));
    for sql in steps.chain(["INSERT INTO meta SELECT * FROM first_meta".into()]) {
        database.prepare_cached(&sql).unwrap().execute([]).unwrap();
    }
    database.set_prepared_statement_cache_capacity(512);
    let can_fail =
        !rows::<(String,)>(database, "SELECT name FROM temp.sqlite_schema WHERE type = 'trigger'", []).is_empty();
    SPARE.with_borrow_mut(|spare| spare.insert(can_fail, store));
}
