// A barrier in shared memory at which some threads arrive and others wait. A round ends with the last
// arrival, which makes all that the arriving threads wrote visible to those that wait.
//   init(arrivals)          by one thread, before a block barrier
//   arrive()
//   arrive_for(threads)     arrives for so many
//   arrive_after_copies()   arrives once the thread's asynchronous copies so far have landed
//   arrive_expecting(bytes) arrives, and keeps the round open until it has been sent that many bytes
//   send(rank, to, words)   writes 16 bytes to a block of the cluster, and counts them at its barrier
//   wait(round)             for this round or the last to end, counting from 0; round -1 has
#pragma once

J3D_REQUIRE(HAS_CLUSTER, "the target has no barriers in shared memory that wait in hardware");

#include "prelude/vendor/signal.cuh"
