<?php

// A page whose password hash is far too dear when FAULTY is 1.
function check_password(): string
{
    return hash_pbkdf2("sha256", "secret", "salt", getenv("FAULTY") === "1" ? 30000 : 100);
}

echo check_password();
