//! The real scheduler, policy and store on a virtual clock, against vendors that are plain functions.

pub mod driver;

mod basics;
mod coincidences;
mod forecast;
mod mirror;
mod order;
mod prompts;
mod queue;
mod seeded;
