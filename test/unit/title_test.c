#include "process/title.h"

#include "base/macros.h"
#include "support/test.h"

static void only_the_role_of_a_known_server_is_kept(void **state UNUSED)
{
    static const char *const cases[][3] = {
        {"/usr/bin/postgres", "postgres: checkpointer ", "postgres: checkpointer"},
        {"/usr/bin/postgres", "postgres: 17/main: walwriter ", "postgres: walwriter"},
        {"/usr/bin/postgres", "postgres: ann payroll [local] idle", "postgres: client backend"},
        {"/usr/bin/postgres", "postgres: 17/main: ann payroll ::1(40022) SELECT", "postgres: client backend"},
        {"/usr/bin/postgres", "postgres: checkpointer payroll 10.0.0.7(40022) idle", "postgres: client backend"},
        {"/usr/bin/postgres", "postgres: walsender ann 10.0.0.7(40022) streaming 0/30", "postgres: walsender"},
        {"/usr/bin/postgres (deleted)", "postgres: autovacuum worker payroll", "postgres: autovacuum worker"},
        {"/usr/bin/postgres", "postgres: an extension's hunter2", ""},
        {"/usr/sbin/nginx", "nginx: master process nginx -g env KEY=hunter2;", "nginx: master process"},
        {"/usr/sbin/php-fpm8.2", "php-fpm: pool customer", "php-fpm: pool"},
        {"/usr/bin/python3.11", "gunicorn: worker [app:make('hunter2')]", "gunicorn: worker"},
        {"/usr/bin/python3.11", "deploy login hunter2", ""},
        {"/usr/bin/redis-check-rdb", "redis-rdb-bgsave 10.0.0.7:6379", "redis-rdb-bgsave"},
        {"/usr/bin/perl", "postgres: checkpointer", ""},
        {"/opt/nginx/deploy", "nginx: worker process", ""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_string_equal(title_role(cases[i][0], cases[i][1]), cases[i][2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_role_of_a_known_server_is_kept)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
