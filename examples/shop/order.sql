BEGIN;
INSERT INTO orders VALUES (2, 2, 'paid');
INSERT INTO order_lines VALUES (2, 1, 'teapot', 31.00), (2, 2, 'green tea', 12.50);
COMMIT;
