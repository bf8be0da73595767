//! eke makes a metered API's budget last. `docs/architecture.md` says how the modules fit together.

pub mod budget;
pub mod cli;
pub mod client;
pub mod config;
pub mod credentials;
pub mod demo;
pub mod gateway;
pub mod http;
pub mod httpd;
pub mod input;
pub mod insight;
pub mod logging;
pub mod policy;
pub mod program;
pub mod protocol;
pub mod server;
pub mod store;
pub mod time;
pub mod work;
pub mod worker;
