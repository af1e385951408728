#!/bin/sh
# One shard of a Redis Cluster that forms, and mends, by itself. It is a cache: nothing is saved.
#
#   SHARD          its place among the shards, or a name that ends in it, such as redis-0
#   SHARDS         every shard's HOST:PORT, in order
#   LISTEN         the address to listen on
#   MAX_MEMORY     in bytes
#   FOLDER         a writable folder
#   REDISCLI_AUTH  the password
set -eu

index=${SHARD##*-}
# shellcheck disable=SC2086
set -- $SHARDS
count=$#
shift "$index"
port=${1##*:}

# A shard's id and slots follow from its place, so the others know it again at any address.
# The latest claim to a slot wins, which lets the number of shards change.
epoch=$(($(date +%s) * 100 + index))
printf '%040x :%d@%d myself,master - 0 0 %d connected %d-%d\nvars currentEpoch %d lastVoteEpoch 0\n' \
    $((index + 1)) "$port" $((port + 10000)) "$epoch" \
    $((16384 * index / count)) $((16384 * (index + 1) / count - 1)) "$epoch" >"$FOLDER/nodes.conf"

while kill -0 $$ 2>/dev/null; do
    if ! redis-cli -p "$port" cluster info 2>/dev/null | grep -q "^cluster_slots_ok:16384"; then
        for shard in $SHARDS; do
            # MEET takes no names.
            getent ahostsv4 "${shard%:*}" | {
                read -r address _ && redis-cli -p "$port" cluster meet "$address" "${shard##*:}"
            } >/dev/null 2>&1 || true
        done
    fi
    sleep 2
done &

# On standard input, the password stays out of the list of processes.
exec redis-server - <<CONFIG
bind $LISTEN
port $port
dir "$FOLDER"
requirepass "$REDISCLI_AUTH"
save ""
maxmemory $MAX_MEMORY
cluster-enabled yes
cluster-node-timeout 5000
CONFIG
