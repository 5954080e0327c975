#!/usr/bin/env bash
# Runs stock RDMA tools between node1 and node2 of a running lab, and shows what the switch carried.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

SERVER=10.0.0.1
TIME_LIMIT=120

on() { "$PROJECT/build/bin/hicain" exec "$1" -- timeout "$TIME_LIMIT" "${@:2}" </dev/null; }

# run_pair SERVER_COMMAND CLIENT_COMMAND PORT shows the client's output, and the server's only if it fails.
run_pair() {
  local server
  printf '\nnode1$ %s\nnode2$ %s\n' "$1" "$2"
  { output=$(on node1 sh -c "$1" 2>&1) || die "the server failed: $output"; } &
  server=$!
  on node1 hicain-agent await-listener "$3" || die "the server did not start listening"
  on node2 sh -c "$2" || die "the client failed"
  wait "$server"
}

pingpong="ibv_rc_pingpong -d hicain_ib0 -g 0"
bandwidth="ib_send_bw -d hicain_ib0 --report_gbits -F"
run_pair "$pingpong" "$pingpong $SERVER" 18515
run_pair "$bandwidth" "$bandwidth $SERVER" 18515
run_pair "rping -s -a $SERVER -C 3" "rping -c -v -a $SERVER -C 3" 7174

printf '\nhost$ hicain-cli stats | head -n 3\n'
"$PROJECT/build/bin/hicain-cli" stats | sed -n 1,3p
