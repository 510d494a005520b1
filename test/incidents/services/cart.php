<?php

// Shows a cart with its shipping cost. With FAULTY=1, the session stays open, and so locked, to the end.

function open_cart(): array
{
    session_start();
    $_SESSION['cart'] ??= ['kettle' => 1, 'mug' => 4];
    return $_SESSION['cart'];
}

function quote_shipping(array $cart): array
{
    $connection = fsockopen('127.0.0.1', (int) getenv('BACKEND'));
    fwrite($connection, 'GET /quote?' . http_build_query($cart) . " HTTP/1.1\r\nHost: localhost\r\n\r\n");
    [, $body] = explode("\r\n\r\n", fread($connection, 4096));
    fclose($connection);
    return json_decode($body, true);
}

$cart = open_cart();
if (getenv('FAULTY') !== '1') {
    session_write_close();
}
echo json_encode(['cart' => $cart, 'shipping' => quote_shipping($cart)]);
