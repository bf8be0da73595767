use super::*;
use crate::time::{DAY, HOUR, MINUTE};

/// Each row: the case, the keys, the body, and the answers. A `'` stands for a `"`.
fn check(lookup: &str, rows: &[(&str, &str, &str, &str)]) {
    let setup = setup("", &format!("[source.s.lookup]\n{lookup}"));
    for (case, keys, body, expected) in rows {
        let ask = setup.keys(&keys.split(' ').collect::<Vec<_>>());
        let reply = setup.reply(&ask, 200, "", &body.replace('\'', "\""));
        assert_eq!(answers(&reply), expected.replace('\'', "\""), "{case}: {reply:?}");
    }
}

const IDS: &str = "query = { ids = '{keys}' }";

#[test]
fn by_key_only_a_complete_answer_makes_a_key_missing() {
    check(
        &format!("{IDS}\nitems = '$.d'"),
        &[
            ("any order", "1 2", "{'d':[{'id':2},{'id':'1'}]}", "{'id':'1'} {'id':2}"),
            ("left out", "1 2", "{'d':[{'id':2}]}", "left-out {'id':2}"),
            ("an empty answer", "1 2", "{'d':[]}", "missing missing"),
            ("a null for each, out of order", "1 2 3", "{'d':[{'id':3},null,null]}", "missing missing {'id':3}"),
            ("too few nulls", "1 2 3", "{'d':[null,{'id':2}]}", "left-out {'id':2} left-out"),
            ("null in its place", "1 2", "{'d':[null,{'id':2}]}", "missing {'id':2}"),
            ("null for no items", "1 2", "{'d':null}", "missing missing"),
            ("held by an object", "1 2", "{'d':{'x':{'id':1}}}", "{'id':1} left-out"),
            ("an escaped key", "é/", "{'d':[{'id':'\\u00e9\\/'},{'id':'x'}]}", "{'id':'\\u00e9\\/'}"),
            (
                "ids beyond a float",
                "9007199254740993 9007199254740992",
                "{'d':[{'id':9007199254740992}]}",
                "left-out {'id':9007199254740992}",
            ),
            ("a stray", "a b c", "{'d':[{'id':'z'},{'id':'b'}]}", "unsure {'id':'b'} unsure"),
            ("another case", "Ab É", "{'d':[{'id':'é'},{'id':'ab'}]}", "{'id':'ab'} {'id':'é'}"),
            ("a case that fits two keys", "Ab aB", "{'d':[{'id':'ab'}]}", "unsure unsure"),
            ("one item for two cases", "Ab ab", "{'d':[{'id':'ab'}]}", "unsure {'id':'ab'}"),
            ("each case its own", "Ab ab", "{'d':[{'id':'ab'},{'id':'Ab'}]}", "{'id':'Ab'} {'id':'ab'}"),
            ("a keyless stray", "a b", "{'d':[{},{'id':'b'}]}", "unsure {'id':'b'}"),
            ("renamed, asked alone", "a", "{'d':[{'id':'z'}]}", "{'id':'z'}"),
            ("two strays, asked alone", "a", "{'d':[{'id':'y'},{'id':'z'}]}", "unsure-alone"),
            ("no array around a lone item", "a", "{'d':{'id':'a'}}", "{'id':'a'}"),
            ("an error in place of items", "a", "{'d':{'error':'no'}}", "malformed"),
            ("a wrong key path", "a b", "{'d':[{'ID':'a'},{'ID':'b'}]}", "malformed"),
            ("items absent", "a b", "{'e':[]}", "malformed"),
            ("items not a list", "a b", "{'d':'busy'}", "malformed"),
            ("text after the JSON", "a b", "{'d':[]} oops", "malformed"),
        ],
    );
}

#[test]
fn by_position_the_length_must_fit() {
    check(
        &format!("{IDS}\nmatch = 'position'"),
        &[
            ("in order", "a b c", "[1,null,[3]]", "1 missing [3]"),
            ("too short", "a b", "[1]", "unsure unsure"),
            ("nothing for one key", "a", "[]", "missing"),
            ("too long for one key", "a", "[1,2]", "unsure-alone"),
            ("an object", "a", "{'a':1}", "malformed"),
            ("an error in a key's place", "a b", "[{'error':'no'},{'n':1,'error':0.5}]", "unsure {'n':1,'error':0.5}"),
        ],
    );
}

#[test]
fn by_name_members_answer_keys() {
    check(
        &format!("{IDS}\nmatch = 'name'"),
        &[
            ("named", "a b c", "{'b':null,'a':1.50}", "1.50 missing left-out"),
            ("another case", "a b", "{'A':1}", "1 left-out"),
            ("another case, alone", "a", "{'A':1}", "1"),
            ("an error, alone", "a", "{'error':{'code':7}}", "server_error"),
            ("an empty array for an empty object", "a b", "[]", "missing missing"),
            ("an array", "a b", "[1,2]", "malformed"),
        ],
    );
}

#[test]
fn a_path_with_several_results_names_the_items() {
    check(
        &format!("{IDS}\nitems = '$.edges[*].node'"),
        &[
            ("nodes", "1 2", "{'edges':[{'node':{'id':2}}]}", "left-out {'id':2}"),
            ("no edges", "1 2", "{'edges':[]}", "missing missing"),
            ("a wrong path", "1 2", "{'edges':[{'item':{'id':2}}]}", "malformed"),
        ],
    );
    check(
        &format!("{IDS}\nitems = '$[?@.n > 1]'"),
        &[(
            "a filter",
            "1 2",
            "[{'id':1,'n':1},{'id':2,'n':1E5,'s':'\\ud83d'}]",
            "left-out {'id':2,'n':1E5,'s':'\\ud83d'}",
        )],
    );
}

#[test]
fn a_graphql_error_concerns_only_the_key_on_its_path() {
    let with = |nodes: &str, errors: &str| format!("{{'data':{{'nodes':{nodes}}},'errors':[{errors}]}}");
    let gone = "{'type':'NOT_FOUND','path':['nodes',0]}";
    let denied = "{'type':'FORBIDDEN','path':['nodes',1]}";
    let deeper = "{'extensions':{'code':'NOT_FOUND'},'path':['nodes',0,'owner']}";
    check(
        "graphql = 'query'\nvariables = { ids = '{keys}' }\nitems = '$.data.nodes'",
        &[
            ("not found", "1 2", &with("[null,{'id':2}]", gone), "missing {'id':2}"),
            ("not found, alone", "1", &with("[null]", gone), "missing"),
            (
                "another error",
                "1 2 3",
                &with("[null,null,null]", &format!("{gone},{denied}")),
                "missing unsure missing",
            ),
            ("a field not found", "1 2", &with("[null,{'id':2}]", deeper), "unsure {'id':2}"),
            ("a failed field of a found item", "1 2", &with("[{'id':1},null]", deeper), "{'id':1} missing"),
            ("an error with no path", "1 2", &with("[null,{'id':2}]", "{'message':'slow'}"), "unsure {'id':2}"),
            ("out of order", "1 2 3", &with("[{'id':3},null,null]", denied), "unsure unsure {'id':3}"),
            ("errors and only nulls", "1 2", &with("[null,null]", "{'message':'slow'}"), "rejected"),
            ("one key nulls the list", "1 2", &with("null", gone), "rejected"),
            ("the parent is not found", "1 2", &with("null", "{'type':'NOT_FOUND','path':['nodes']}"), "rejected"),
            ("no data", "1 2", "{'errors':[{'message':'no'}]}", "rejected"),
        ],
    );
}

#[test]
fn a_single_item_is_missing_only_when_the_answer_says_so() {
    let query = "graphql = 'query'\nvariables = { id = '{key}' }";
    let gone = "{'data':{'repo':null},'errors':[{'type':'NOT_FOUND','path':['repo']}]}";
    let denied = gone.replace("NOT_FOUND", "FORBIDDEN");
    for items in ["$", "$.data", "$.data.repo", "$.data.repo.issue"] {
        check(
            &format!("{query}\nitems = '{items}'"),
            &[
                (items, "1", gone, "missing"),
                (items, "1", &denied, "rejected"),
                (items, "1", "{'errors':[{'message':'no'}]}", "rejected"),
            ],
        );
    }
    check(
        "path = '/{key}'\nitems = '$.r[0]'",
        &[
            ("whatever its id", "1", "{'r':[{'id':7}]}", "{'id':7}"),
            ("an empty list", "1", "{'r':[]}", "missing"),
            ("null", "1", "{'r':[null]}", "missing"),
            ("absent", "1", "{}", "malformed"),
        ],
    );
}

#[test]
fn a_next_page_leaves_the_other_keys_unsure() {
    let setup = setup("", &format!("lookup = {{ {IDS} }}"));
    let reply = setup.reply(&setup.keys(&["1", "2"]), 200, "link: </v1?ids=1,2&p=2>; rel=next", r#"[{"id":1}]"#);
    assert_eq!(answers(&reply), r#"{"id":1} unsure"#);
}

#[test]
fn bodies_stay_exact_however_odd() {
    let deep = format!("{{'id':1,'x':{}{}}}", "[".repeat(50_000), "]".repeat(50_000));
    let spaced = "\u{feff} [ {'z' : 1.10 ,\r\n\t'id': 1, 'a': ' b\\' \\\\', 'e': [ ] } ]\n";
    for items in ["$", "$[?@.id]"] {
        check(
            &format!("{IDS}\nitems = '{items}'"),
            &[
                ("white space", "1", spaced, "{'z':1.10,'id':1,'a':' b\\' \\\\','e':[]}"),
                ("half a pair in a name", "1", "[{'\\udc00':0,'id':1}]", "{'\\udc00':0,'id':1}"),
                (
                    "numbers that JSON lacks",
                    "1",
                    "[{'id':1,'n':[NaN,-Infinity,Infinity],'s':'\\' NaN'}]",
                    "{'id':1,'n':[null,null,null],'s':'\\' NaN'}",
                ),
                ("deep nesting", "1", &format!("[{deep}]"), &deep),
            ],
        );
    }
}

#[test]
fn the_first_class_that_fits_sets_status_and_lifetime() {
    let classes = "class = [
        { json = '$.status', equals = 'fail', status = 'missing' },
        { json = '$.score', at_least = 90, ttl = '1d' },
        { json = '$.tags[*]', equals = [7, true], ttl = '1m' },
        { json = '$.closed', exists = true, status = 'missing', ttl = '1d' }]";
    let setup = setup("", &format!("{SINGLE}\n{classes}"));
    for (body, is_found, ttl) in [
        (r#"{"status":"fail","score":95}"#, false, MINUTE * 10),
        (r#"{"score":"90"}"#, true, DAY),
        (r#"{"tags":[1,7.0]}"#, true, MINUTE),
        (r#"{"closed":"today"}"#, false, DAY),
        (r#"{"closed":null,"score":89.9}"#, true, HOUR),
    ] {
        assert_eq!(
            item_of(&setup.0.sources[0], body),
            Item { is_found, body: Some(body.into()), ttl, validator: None }
        );
    }
}

#[test]
fn a_key_is_the_exact_text_of_its_parts() {
    let long = format!(r#"{{"id":"{}"}}"#, "x".repeat(4097));
    for (key, body, expected) in [
        ("'$.id'", r#"{"id":123456789012345678901234567890}"#, Some("123456789012345678901234567890")),
        ("{ json = '$.id', pattern = '(W\\d+)$' }", r#"{"id":"https://x/W1"}"#, Some("W1")),
        ("['{scope}', '$.a', '$.b[-1]']", r#"{"a":"x","b":[1,2]}"#, Some("o/x/2")),
        ("['$.a', '$.b']", r#"{"a":"x"}"#, None),
        ("['$.a', '$.b', '$.c.id']", r#"{"a":null,"b":"x","c":null}"#, Some("/x/")),
        ("['$.a', '$.b']", r#"{"a":null,"b":""}"#, None),
        ("'{scope}'", "{}", Some("o")),
        ("'$.id'", r#"{"id":""}"#, None),
        ("'$.id'", r#"{"id":{}}"#, None),
        ("'$.id'", &long, None),
    ] {
        let setup = setup("", &format!("key = {key}\ndownload = {{ path = '/{{scope}}' }}"));
        assert_eq!(key_of(&setup.0.sources[0], body, "o").as_deref(), expected, "{key}");
    }
}

#[test]
fn a_validator_is_kept_and_a_304_counts_only_with_one() {
    let setup = setup("", SINGLE);
    let reply = setup.reply(&setup.keys(&["1"]), 200, "etag: W/\"a\"\nlast-modified: today", "{}");
    let Content::Answers(first) = reply.content else { panic!("{reply:?}") };
    let [Answer::Item(Item { validator: Some(validator), .. })] = &first[..] else { panic!("{first:?}") };
    let refresh = setup.refresh(validator.clone());
    assert_eq!(setup.render(&refresh).headers["if-none-match"], "W/\"a\"");
    assert_eq!(answers(&setup.reply(&refresh, 304, "", "")), "same");
    assert_eq!(answers(&setup.reply(&setup.keys(&["1"]), 304, "", "")), "unsure-alone");
}

#[test]
fn a_body_that_is_an_error_answers_no_key() {
    for lookup in ["path = '/{key}'", "path = '/{key}'\nitems = '$.d'", IDS, &format!("{IDS}\nitems = '$.d'")] {
        for body in [
            "{'error':'busy'}",
            "{'Error':'busy'}",
            "{'status':'error','message':'busy','d':null}",
            "{'error':{'id':'e1','message':'busy'}}",
            "{'errors':[{'message':'busy'}],'d':[]}",
            "{'ok':false,'d':{},'plan':'free'}",
            "{'success':false,'d':{'message':'busy'}}",
            "{'jsonrpc':'2.0','id':9,'error':{'code':7},'d':null}",
            "{'error':'busy','code':7}",
        ] {
            check(lookup, &[(&format!("{lookup} {body}"), "7", body, "server_error")]);
        }
    }
}

#[test]
fn an_item_is_an_item_whatever_else_it_holds() {
    for body in [
        "{'id':'a','error':'build failed'}",
        "{'name':'a','ok':false}",
        "{'status':'error','branch':'main'}",
        "{'id':7,'branch':'main','errors':['lint']}",
        "{'n':1,'errors':[],'error':null,'ok':true}",
        "{'n':1,'error':{'code':0,'message':''}}",
    ] {
        check("path = '/{key}'", &[(body, "a", body, body)]);
    }
    check("path = '/{key}'\nitems = '$.d'", &[("wrapped", "a", "{'d':{'n':1},'errors':['old']}", "{'n':1}")]);
    let absent = "'errors':[{'category':'OBJECT_NOT_FOUND','context':{'ids':['2']}}]";
    check(
        &format!("{IDS}\nitems = '$.d'"),
        &[
            ("its own error", "1", "{'d':[{'id':1,'error':'x'}]}", "{'id':1,'error':'x'}"),
            ("no errors", "1 2", "{'d':[],'errors':[]}", "missing missing"),
            ("beside an error", "1 2", "{'d':[{'id':1}],'error':'slow'}", "{'id':1} unsure"),
            ("named as not found", "1 2 3", &format!("{{'d':[{{'id':1}}],{absent}}}"), "{'id':1} missing unsure"),
            ("only named as not found", "2", &format!("{{{absent}}}"), "missing"),
        ],
    );
}

#[test]
fn a_users_rule_or_class_outranks_an_error_in_the_body() {
    let body = r#"{"error":"unknown"}"#;
    for (api, class, expected) in [
        ("rule = [{ status = 200, outcome = 'ok' }]", "", body),
        ("rule = [{ status = 200, cost = 2 }]", "", "server_error"),
        ("", "class = [{ json = '$.error', equals = 'unknown', status = 'missing' }]", "missing"),
        ("", "class = [{ json = '$.error', exists = true, ttl = '1m' }]", body),
        ("", "class = [{ json = '$.closed_at', exists = false, ttl = '1m' }]", "server_error"),
    ] {
        let setup = setup(api, &format!("{SINGLE}\n{class}"));
        assert_eq!(answers(&setup.reply(&setup.keys(&["1"]), 200, "", body)), expected, "{api}{class}");
    }
}

#[test]
fn no_content_is_a_null_item_or_an_empty_batch() {
    for (source, expected) in [(SINGLE, "null"), ("lookup = { body = '{keys}' }", "missing")] {
        let setup = setup("", source);
        assert_eq!(answers(&setup.reply(&setup.keys(&["1"]), 204, "", "")), expected);
    }
}

#[test]
fn a_body_that_is_not_utf_8_needs_the_apis_charset() {
    let reply = |api| {
        let setup = setup(api, SINGLE);
        let response = Response { body: b"\"Orl\xe9ans\"".into(), ..response(200, "", "") };
        setup.read(&setup.keys(&["1"]), Exchange::Answered(response))
    };
    assert_eq!(answers(&reply("charset = 'iso-8859-1'")), "\"Orléans\"");
    assert!(reply("").error.unwrap().contains("[api.a], as charset ="));
}
