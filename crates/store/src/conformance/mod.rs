//! What every store must do. [`conformance_suite!`](crate::conformance_suite) makes tests of it.

#![allow(missing_docs, clippy::unwrap_used, clippy::panic)]

pub mod commands;
pub mod contents;
pub mod logs;
mod rig;
pub mod sessions;
pub mod trees;
pub mod usage;

pub use rig::{OWNER, Rig, append, commands, deltas, encoded, submission};

/// Defines one test for each rule. The expression gives an empty store and whatever must outlive
/// it, and may await.
#[macro_export]
macro_rules! conformance_suite {
    ($store:expr) => {
        $crate::conformance_suite! { $store;
            logs::a_log_reads_the_same_from_every_cursor,
            logs::the_events_that_a_run_is_said_to_have_can_be_read,
            logs::a_repeated_commit_or_claim_changes_nothing,
            logs::an_old_owner_is_fenced_and_its_run_moves,
            logs::claims_keep_to_room_queues_and_versions,
            logs::other_members_hear_of_appends_and_commands,
            logs::the_request_goes_with_the_first_event_and_the_history_stays,
            logs::lists_are_paged_filtered_and_private,
            logs::the_queue_has_a_limit_beyond_free_room,
            logs::any_text_is_kept_as_it_is,
            commands::a_run_neither_pauses_nor_ends_past_a_command,
            commands::what_an_earlier_owner_consumed_holds_nothing_up,
            commands::a_call_is_decided_once,
            commands::steering_has_a_limit_and_an_end,
            commands::steering_with_a_key_is_stored_once,
            commands::a_key_names_one_request_of_one_owner,
            sessions::turns_go_one_at_a_time,
            sessions::a_busy_session_rejects_steers_or_is_interrupted,
            sessions::sessions_are_made_once_and_listed_by_use,
            sessions::deleting_cancels_first,
            sessions::a_run_that_does_not_end_is_erased_under_its_owner,
            sessions::a_large_session_is_erased_a_little_at_a_time,
            sessions::expiry_takes_whole_finished_sessions,
            sessions::a_write_on_rows_that_have_changed_is_not_made,
            commands::steering_can_be_withdrawn_while_it_waits,
            trees::a_parent_makes_a_branch_and_the_head_moves,
            trees::steering_keeps_to_its_branch_and_its_terms,
            trees::an_interruption_keeps_queued_runs_on_their_branch,
            trees::forks_outlive_their_source_and_each_other,
            trees::a_path_ends_at_the_nearest_snapshot,
            contents::a_blob_lasts_as_long_as_any_of_its_holders,
            contents::waiting_input_is_limited_in_bytes,
            contents::search_finds_whole_words_of_one_owner,
            contents::search_finds_the_same_in_a_list_too_long_to_read,
            contents::search_finds_a_session_by_its_latest_title,
            contents::lists_go_by_pending_and_by_time,
            usage::totals_are_summed_filtered_and_sorted
        }
    };
    ($store:expr; $($group:ident::$rule:ident),*) => {$(
        #[tokio::test]
        async fn $rule() {
            let (store, _surroundings) = $store;
            $crate::conformance::$group::$rule($crate::conformance::Rig::new(store).await).await;
        }
    )*};
}
