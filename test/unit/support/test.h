/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* A new empty folder. test_folder_remove deletes it with its contents and frees the path. */
char *test_folder_new(void);
void test_folder_remove(char *path);
