// For each line of its input, the client makes one RDMA write and prints how it ended and when.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cm_pair.h"

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + ((double)time.tv_nsec / 1e9);
}

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) errx(2, "usage: time_write ACK_TIMEOUT RETRY_COUNT PORT [SERVER]");
  static char memory[64];
  const struct cm_settings settings = {.port = argv[3],
                                       .server = argv[4],
                                       .ack_timeout = strtoul(argv[1], NULL, 10),
                                       .retry_count = strtoul(argv[2], NULL, 10),
                                       .depth = 1};
  struct cm_pair pair = cm_open(settings, memory, sizeof memory);
  cm_connect(&pair);
  for (char line[16]; settings.server && fgets(line, sizeof line, stdin);) {
    struct ibv_wc completion;
    const double start = now();
    require(rdma_post_write(pair.id, NULL, memory, sizeof memory, pair.mr, IBV_SEND_SIGNALED,
                            pair.remote.address, pair.remote.rkey) == 0,
            "post a write");
    require(rdma_get_send_comp(pair.id, &completion) == 1, "get a completion");
    const double seconds = now() - start;
    const struct ibv_qp_attr attributes = cm_attributes(&pair);
    printf("{\"status\": \"%s\", \"seconds\": %f, \"timeout\": %u, \"retry_cnt\": %u}\n",
           ibv_wc_status_str(completion.status), seconds, attributes.timeout, attributes.retry_cnt);
    fflush(stdout);
  }
  cm_close(&pair);
  return 0;
}
