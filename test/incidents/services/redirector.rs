//! Resolves short links. One thread ships the access log, a line at a time, to the collector at port BACKEND.

use std::io::{BufRead, BufReader, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{sync_channel, Receiver, SyncSender};
use std::{env, thread};

fn address(variable: &str) -> String {
    format!("127.0.0.1:{}", env::var(variable).expect(variable))
}

fn ship_logs(lines: Receiver<String>) -> Result<()> {
    let mut collector = TcpStream::connect(address("BACKEND"))?;
    let mut reply = [0; 512];
    for line in lines {
        let request = format!("GET /log HTTP/1.1\r\nX-Line: {line}\r\n\r\n");
        collector.write_all(request.as_bytes())?;
        if collector.read(&mut reply)? == 0 {
            break;
        }
    }
    Ok(())
}

fn log_access(log: &SyncSender<String>, request: &str) {
    log.send(request.to_owned()).expect("the shipper has ended");
}

fn answer(mut client: TcpStream, log: &SyncSender<String>) -> Result<()> {
    let head: Vec<String> = BufReader::new(&client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    if let Some(request) = head.first() {
        log_access(log, request);
        client.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n/manual/index.html\n")?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let listener = TcpListener::bind(address("PORT"))?;
    let (log, lines) = sync_channel(16);
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                for client in listener.incoming() {
                    if let Err(error) = client.and_then(|client| answer(client, &log)) {
                        eprintln!("{error}");
                    }
                }
            });
        }
        scope.spawn(|| ship_logs(lines).expect("the collector has gone"));
    });
    Ok(())
}
