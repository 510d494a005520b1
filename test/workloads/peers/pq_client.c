/* pq_client CONNECTION QUERY CALLS: after a line of input, runs the query that often. Prints how long that took, and
 * stays. */
#include <postgresql/libpq-fe.h>

#include "workload.h"

static NAMED void load_orders(PGconn *connection, const char *query)
{
    PGresult *result = PQexec(connection, query);
    REQUIRE(PQresultStatus(result) == PGRES_TUPLES_OK);
    PQclear(result);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    uint64_t calls = number_argument(argc, argv, 3);
    PGconn *connection = PQconnectdb(argv[1]);
    REQUIRE(PQstatus(connection) == CONNECTION_OK);
    wait_for_go();
    uint64_t start_ns = wall_ns();
    while (calls--)
        load_orders(connection, argv[2]);
    print_figure("load_orders", wall_ns() - start_ns);
    fflush(stdout);
    return pause();
}
