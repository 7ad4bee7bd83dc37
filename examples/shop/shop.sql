CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, email text NOT NULL);
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int NOT NULL REFERENCES customers,
                     status text NOT NULL, placed timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON orders (customer_id);
-- Its key holds order_id, so a deleted line still says which order it was of.
CREATE TABLE order_lines (order_id bigint REFERENCES orders ON DELETE CASCADE, line int,
                          product text NOT NULL, price numeric(10, 2) NOT NULL,
                          PRIMARY KEY (order_id, line));

INSERT INTO customers VALUES (1, 'Customer 1', 'one@example.com'), (2, 'Customer 2', 'two@example.com');
INSERT INTO orders VALUES (1, 1, 'shipped');
INSERT INTO order_lines VALUES (1, 1, 'kettle', 25.00);
