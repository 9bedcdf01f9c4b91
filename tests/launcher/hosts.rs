//! Jobs on several hosts, which a stand-in for ssh makes of this one.

use std::process::Command;

use crate::harness::*;

/// Like ssh, it joins its words for a shell, in a new login. Some hosts have faults.
const SSH: &str = r#"
host=$1; shift
case $host in
chatty) printf 'Welcome to WEFT\nno newline'; echo 'Quota: 93%' >&2 ;;
endless) exec yes ;;
refusing) echo 'Permission denied (publickey).' >&2; exit 255 ;;
hanging) exec sleep 100 ;;
asking) read -r password </dev/tty ;;
bare) set -- /no/such/weft ;;
newer) printf 'WEFTLINK\177%0375d' 0; exec sleep 100 ;;
esac
cd /
login() { env -i PATH="$PATH" HOST="$host" TUNNEL=$$ sh -c "exec $*"; }
case $host in
relayed) cat | login "$@" | cat ;;
*) login "$@" ;;
esac
"#;

pub fn with_ssh(command: &mut Command) -> &mut Command {
    let words = ["bash", "-c", SSH, "ssh"].map(|word| format!("'{}'", word.replace('\'', r"'\''")));
    command.env("WEFT_SSH", words.join(" ")).env("HOST", "here").env_remove("SLURM_JOB_ID")
}

/// A job whose ranks run a bash script.
pub fn across(options: &str, text: &str) -> Command {
    let mut command = weft_run(&options.split(' ').collect::<Vec<_>>());
    with_ssh(command.args(["bash", "-c", &format!("{PRELUDE}{text}")]));
    command
}

fn lines_by_rank(options: &str, text: &str) -> String {
    let printed = run(&mut across(options, &format!("{text}; echo $PMI_RANK $it"))).succeeded();
    sorted_lines(&printed).iter().map(|line| &line[2..]).collect::<Vec<_>>().join(" ")
}

#[test]
fn ranks_go_where_the_options_say() {
    for (options, hosts) in [
        ("--host a,b:2", "a b b"),
        ("-H a,localhost,b -n 4", "a here b a"),
        ("-hosts a:2,b:2 -map-by node", "a b a b"),
        ("-host a,b -ppn 2", "a a b b"),
        ("-host a,b --map-by ppr:2:node -np 3", "a a b"),
        ("-host chatty,me@b", "chatty me@b"),
    ] {
        assert_eq!(lines_by_rank(options, "it=$HOST"), hosts, "{options}");
    }
}

#[test]
fn ranks_are_told_who_shares_their_host() {
    let ask = "pmi get kvsname=x key=PMI_process_mapping; it=$MPI_LOCALRANKID/$MPI_LOCALNRANKS${reply#*value=}";
    let expected = ["0/2", "0/1", "1/2"].map(|local| format!("{local}(vector,(0,2,1),(0,1,1))"));
    assert_eq!(lines_by_rank("-H a,b -n 3", ask), expected.join(" "));
}

#[test]
fn a_host_file_is_read_or_its_bad_line_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let option = format!("-hostfile {}", file.path().display());
    std::fs::write(&file, "# rack\r\na slots=2\r\n\r\nb:1 # new\r\n").unwrap();
    assert_eq!(lines_by_rank(&option, "it=$HOST"), "a a b");
    assert_eq!(lines_by_rank(&format!("{option} -host a"), "it=$HOST"), "a a");
    std::fs::write(&file, "a\r\n\r\nb slots=two\r\n").unwrap();
    run(&mut across(&option, "true")).failed(2, "line 3: \"two\"");
    run(&mut across("--host -oProxyCommand=x", "true")).failed(2, "not a host name");
}

#[test]
fn text_arrives_unchanged() {
    let text = "a \"b\" 'c' $HOME `d` \\ * ;\n-e";
    let show = r#"printf '%s|' "$0" "$A" "$B" "$C" "$D" "$E" "$WEFT_SPIN" "${UNNAMED-unset}""#;
    for (option, unnamed) in [("-genvall", "sent"), ("-genvnone", "unset")] {
        let (b, e) = (format!("B={text}"), format!("E={text}"));
        let mut command = weft_run(&[option, "-H", "a", "-x", "A", "-x", &b, "-genv", "C", text]);
        command.args(["-env", "D", text, "-env", &e, "sh", "-c", show, text]);
        command.env("A", text).env("WEFT_SPIN", "1ms").env("UNNAMED", "sent");
        let expected = format!("{}1ms|{unnamed}|", format!("{text}|").repeat(6));
        assert_eq!(run(with_ssh(&mut command)).succeeded(), expected);
    }
}

#[test]
fn ranks_start_in_the_launchers_directory_or_in_wdir() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().canonicalize().unwrap();
    std::fs::create_dir(path.join("in")).unwrap();
    for (options, place) in [("", path.clone()), (" -wdir in", path.join("in"))] {
        let mut command = across(&format!("-H a,localhost{options}"), "pwd -P");
        let printed = run(command.current_dir(&path)).succeeded();
        assert_eq!(printed, format!("{}\n", place.display()).repeat(2));
    }
    run(&mut across("-H a -wdir /no/such", "true")).failed(1, "on a: cannot enter \"/no/such\"");
}

#[test]
fn each_program_has_its_number_and_its_own_options() {
    let show = format!("{PRELUDE}pmi get_appnum; echo $PMI_RANK $HOST ${{reply##*=}} $0 $X");
    let mut command =
        weft_run(&["-H", "a:2,b", "-n", "1", "-env", "X", "x", "bash", "-c", &show, "p"]);
    command.args([":", "-np", "2", "bash", "-c", &show, "q"]);
    command.args([":", "-host", "c", "bash", "-c", &show, "r"]);
    let printed = run(with_ssh(&mut command)).succeeded();
    assert_eq!(sorted_lines(&printed), ["0 a 0 p x", "1 a 1 q", "2 b 1 q", "3 c 2 r"]);
    run(&mut weft_run(&["true", ":", "-n", "2"])).failed(2, "PROGRAM");
}

#[test]
fn tags_name_the_rank_and_stream_of_every_line() {
    let job = r#"$WEFT run -H a,b --tag-output sh -c 'echo 1 >&2; printf "2\n3\n"' 2>&1"#;
    let printed = run(with_ssh(&mut shell(job))).succeeded();
    let lines = ["<stderr>: 1", "<stdout>: 2", "<stdout>: 3"];
    let expected = [0, 1].map(|rank| lines.map(|line| format!("[1,{rank}]{line}")));
    assert_eq!(sorted_lines(&printed), expected.concat());
}

#[test]
fn input_reaches_a_remote_rank_zero() {
    let job = "seq 300000 | $WEFT run -H a,b cat | cksum; seq 300000 | cksum
        yes | $WEFT run -H a head -1";
    let printed = run(with_ssh(&mut shell(job))).succeeded();
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines, [lines[1], lines[1], "y"]);
}

#[test]
fn binding_follows_bind_to() {
    let count =
        |options: &str| run(&mut across(options, "env -u OMP_NUM_THREADS nproc")).succeeded();
    let all = format!("{}\n", rustix::thread::sched_getaffinity(None).unwrap().count());
    assert_eq!(count("-H a:2 --bind-to none"), all.repeat(2));
    assert_eq!(count("-H a --bind-to hwthread"), "1\n");
    assert_eq!(count("-H a --map-by slot:PE=4096"), all);
    run(&mut across("--bind-to shelf", "true")).failed(2, "expected none");
}

#[test]
fn a_host_that_cannot_start_is_named_and_no_rank_runs() {
    for (host, text) in [
        ("refusing", "exited with status 255: Permission denied (publickey)."),
        ("bare", "--prefix"),
        ("newer", "the installs differ"),
        ("endless", "the login printed over 1 MiB"),
    ] {
        let outcome = run(&mut across(&format!("-H localhost,a,{host}"), "echo ran"));
        assert!(outcome.stderr.contains(&format!("cannot start rank 2 on {host}")), "{outcome:?}");
        assert_eq!(outcome.failed(1, text), "");
    }
    let mut hung = across("-H hanging", "true");
    run(hung.env("WEFT_CONNECT_TIMEOUT", "200ms")).failed(1, "on hanging: bash did not start Weft");
    run(across("-H a", "true").env("WEFT_SSH", "/no/ssh")).failed(1, "WEFT_SSH");
    let mut missing = weft_run(&["-H", "a", "echo", "ran", ":", "-H", "b", "./missing"]);
    assert_eq!(run(with_ssh(&mut missing)).failed(127, "on b: cannot run"), "");
}

#[test]
fn hosts_may_outnumber_the_soft_limit_on_descriptors() {
    let job = "ulimit -Sn 40; $WEFT run -H $(seq -s, -f h%g 20) echo ran";
    assert_eq!(run(with_ssh(&mut shell(job))).succeeded(), "ran\n".repeat(20));
}

#[test]
fn a_relative_prefix_starts_here_and_is_no_option_of_ssh() {
    let job = r#"cd "$(mktemp -d)"; trap 'rm -r "$PWD"' EXIT
        mkdir -p ./-v/bin; ln -s "$WEFT" ./-v/bin/weft; $WEFT run -H a --prefix=-v echo ran"#;
    assert_eq!(run(with_ssh(&mut shell(job))).succeeded(), "ran\n");
}
