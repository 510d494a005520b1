/* Where libquartet_alloc.so lies. */
#pragma once

/* Looks beside the executable, then in the install prefix. A new string, or NULL if it is in neither. */
char *shim_path_find(void);
