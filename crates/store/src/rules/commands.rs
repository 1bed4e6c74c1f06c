//! Which commands a run takes.

use runstream_protocol::RunId;

use super::{Commands, MAX_STEERING, MAX_STEERING_BYTES, Plan, check_size};
use crate::{Command, CommandRow, Encoded, Holder, Refusal, Result, RunRow};

impl Plan {
    /// Gives a run commands. A cancel of a run that has ended or is ending is no error, and changes
    /// nothing.
    pub fn command(&mut self, id: &RunId, commands: &Commands) -> Result<()> {
        (self.write.subject, self.write.key) = (Some(id.clone()), commands.key.clone());
        let Some(place) = self.place_of(id) else {
            return commands.list.iter().try_for_each(|command| match command.value {
                Command::Cancel => Ok(()),
                Command::Withdraw(number) => Err(Refusal::NotWaiting(number).into()),
                _ => Err(Refusal::RunClosed.into()),
            });
        };
        if self.runs[place].queue.is_none() && commands.queue.is_some() {
            self.change(place, |run| run.queue.clone_from(&commands.queue));
        }
        if commands.key.is_some() {
            // A key is stored even if it comes with no command.
            self.change(place, |_| {});
        }
        for command in &commands.list {
            if command.value == Command::Cancel && !self.runs[place].cancelled {
                self.withdraw_if_waiting(place);
            }
            self.add_command(place, command)?;
        }
        Ok(())
    }

    /// Closes the session, so that it takes nothing more, and cancels all of its runs.
    pub fn delete(&mut self) -> Result<()> {
        self.write.session.iter_mut().for_each(|session| session.deleted = true);
        (0..self.runs.len()).rev().try_for_each(|place| {
            self.withdraw_if_waiting(place);
            self.cancel(place)
        })
    }

    pub(super) fn cancel(&mut self, place: usize) -> Result<()> {
        self.add_command(place, &Encoded { value: Command::Cancel, blobs: Vec::new(), size: 0 })
    }

    pub(super) fn add_command(&mut self, place: usize, command: &Encoded<Command>) -> Result<()> {
        let run = &mut self.runs[place];
        if !admit(run, command)? {
            return Ok(());
        }
        let row = CommandRow {
            number: run.last_command + 1,
            steers: matches!(command.value, Command::Steer(_)),
            call_id: match &command.value {
                Command::Decide(decided) => Some(decided.call_id.clone()),
                _ => None,
            },
            size: command.size,
        };
        let holder = Holder::Command(row.number);
        self.write.blobs.extend(command.blobs.iter().map(|blob| (holder, blob.clone())));
        let write = self.change(place, |run| {
            run.last_command = row.number;
            run.commands.push(row.clone());
        });
        write.commands.push((row, serde_json::to_string(&command.value)?));
        if let Command::Withdraw(number) = command.value {
            write.erased.push(number);
        }
        Ok(())
    }
}

/// Whether the command is to be stored, with `run` changed to match.
fn admit(run: &mut RunRow, command: &Encoded<Command>) -> Result<bool, Refusal> {
    match &command.value {
        Command::Cancel => return Ok(!std::mem::replace(&mut run.cancelled, true)),
        Command::Withdraw(number) => {
            let found = run.commands.iter().position(|it| it.steers && it.number == *number);
            run.commands.remove(found.ok_or(Refusal::NotWaiting(*number))?);
        }
        _ if run.cancelled => return Err(Refusal::RunClosed),
        Command::Steer(_) if run.refuses_steering => return Err(Refusal::RunClosed),
        Command::Steer(_) if run.steering().count() >= MAX_STEERING => {
            return Err(Refusal::QueueFull(MAX_STEERING));
        }
        Command::Steer(_) => {
            let waiting = run.steering().map(|waiting| waiting.size).sum();
            check_size(waiting, command.size, MAX_STEERING_BYTES)?;
        }
        Command::Decide(decided) => {
            let (pending, call_id) = (&mut run.info.pending, &decided.call_id);
            let index = pending.iter().position(|request| request.call_id == *call_id);
            let request =
                pending.remove(index.ok_or_else(|| Refusal::NotPending(call_id.clone()))?);
            if !decided.decision.fits(request.reason) {
                return Err(Refusal::WrongAction(request.call_id, request.reason));
            }
        }
    }
    Ok(true)
}
