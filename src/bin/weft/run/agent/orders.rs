//! What the agent does on each order of the front end.

use std::io;

use weft::transport::preamble::Likeness;

use super::input::Input;
use super::spawn::Spawner;
use super::{Agent, Phase};
use crate::run::link::{Order, Plan, Report};
use crate::run::silence::Silence;

impl Agent {
    pub(super) fn read_orders(&mut self) -> io::Result<()> {
        let mut inbox = std::mem::take(&mut self.inbox);
        if !inbox.fill(self.orders) {
            // sshd closes the input of a command that has died.
            self.check_keeper()?;
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        self.silence.iter_mut().for_each(Silence::broken);
        if !self.greeted
            && let Some(preamble) = inbox.take_preamble()?
        {
            // The front end has this side's preamble, and explains any mismatch.
            preamble.check(Likeness::Wire).map_err(|_| io::ErrorKind::BrokenPipe)?;
            self.greeted = true;
        }
        while self.greeted
            && let Some((order, bytes)) = inbox.take()?
        {
            self.obey(order, bytes)?;
        }
        self.inbox = inbox;
        Ok(())
    }

    fn prepare(&mut self, plan: Plan) -> io::Result<()> {
        let apps_exist = plan.ranks.iter().all(|&(_, app)| (app as usize) < plan.apps.len());
        if plan.ranks.is_empty() || !apps_exist || !(1..=2).contains(&plan.outputs.len()) {
            return Err(io::Error::other("the launcher's plan makes no sense"));
        }
        self.silence = plan.timeout.map(Silence::new);
        if self.keeper.is_some() && plan.ranks[0].0 == 0 {
            self.input = Some(Input::new(&self.hub)?);
        }
        match Spawner::new(plan) {
            Ok(mut spawner) => {
                for line in spawner.notes.drain(..) {
                    self.hub.report(&Report::Note(line), &[]);
                }
                self.hub.report(&Report::Ready, &[]);
                self.spawner = Some(spawner);
            }
            Err(refusal) => self.refuse(refusal),
        }
        Ok(())
    }

    fn obey(&mut self, order: Order, bytes: &[u8]) -> io::Result<()> {
        match order {
            Order::Prepare(plan) => self.prepare(*plan)?,
            Order::Start => {
                if matches!(self.phase, Phase::Waiting) && self.spawner.is_some() {
                    self.phase = Phase::Starting;
                }
            }
            Order::Ping => self.hub.report(&Report::Alive, &[]),
            Order::Pause => self.paused = true,
            Order::Input => self.input.iter_mut().for_each(|input| input.push(bytes)),
            Order::Reply { rank } => {
                let index = self.index_of(rank)?;
                self.ranks[index].reply(bytes, &mut self.hub);
            }
            Order::Written { rank, stream, bytes } => {
                let index = self.index_of(rank)?;
                self.ranks[index].resume_output(stream, bytes, &self.hub)?;
            }
            Order::Close(stream) => {
                self.closed_streams.push(stream);
                for rank in &mut self.ranks {
                    rank.close_output(stream, &self.hub);
                }
            }
            Order::Survey { number, only_if_stuck } => {
                let seen = self.surveyor.survey(&self.ranks, only_if_stuck);
                self.hub.report(&Report::Survey { number }, &weft::status::encode(&seen));
            }
            Order::Signal(signal) => {
                self.paused &= signal != libc::SIGCONT;
                self.signal_ranks(signal, None);
            }
            Order::Terminate { signal, spared } => {
                self.signal_ranks(signal, spared);
                self.signal_ranks(libc::SIGCONT, None);
                if !matches!(self.phase, Phase::Killing) {
                    self.phase = Phase::Terminating;
                }
            }
            Order::Kill => self.phase = Phase::Killing,
        }
        Ok(())
    }
}
