//! The backend's end of the thread that makes and takes calls, so that neither waits for an
//! application to poll. The [`Porter`] is the other end.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::address::Place;
use super::fabric::{Connection, Fabric};
use super::porter::Porter;
use crate::support::bell::Bell;
use crate::support::signals;
use crate::transport::Error;
use crate::transport::handshake::Secrets;

/// A call to make.
pub struct Order {
    pub link: usize,
    pub connection: Arc<Connection>,
    pub to: Place,
    pub secrets: Secrets,
}

pub enum Notice {
    /// An order has ended, with the link's window if it went well. Each gets one of these.
    Called { link: usize, result: Result<u8, Error> },
    /// A peer has called. This is posted before the peer can send a frame.
    Opened { connection: Arc<Connection>, window: u8 },
}

pub struct Door {
    pub place: Place,
    pub notices: Receiver<Notice>,
    pub notice_bell: Arc<Bell>,
    order_bell: Arc<Bell>,
    running: Option<(Sender<Order>, JoinHandle<()>)>,
}

impl Door {
    pub fn open(fabric: &Arc<Fabric>, secrets: Secrets, patience: Duration) -> io::Result<Self> {
        let ((orders, taken), (posted, notices)) = (mpsc::channel(), mpsc::channel());
        let (notice_bell, order_bell) = (Arc::new(Bell::new()?), Arc::new(Bell::new()?));
        let porter = Porter::new(fabric, secrets, patience, posted, Arc::clone(&notice_bell))?;
        let (place, bell) = (porter.place(), Arc::clone(&order_bell));
        let thread = signals::spawn_deaf("weft-verbs", move || porter.run(&taken, &bell))?;
        let running = Some((orders, thread));
        Ok(Self { place, notices, notice_bell, order_bell, running })
    }

    /// Whether the thread took the order.
    pub fn call(&self, order: Order) -> bool {
        let taken = self.running.as_ref().is_some_and(|(orders, _)| orders.send(order).is_ok());
        self.order_bell.ring();
        taken
    }

    /// Ends the thread. Its last notices can still be read.
    pub fn close(&mut self) {
        if let Some((orders, thread)) = self.running.take() {
            drop(orders);
            self.order_bell.ring();
            let _ = thread.join();
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.close();
    }
}
