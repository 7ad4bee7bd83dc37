-- The Feldera program. The tables are what `tidemark feldera-sql` prints.

CREATE TABLE "customers" (
    "id" INTEGER NOT NULL,
    "name" VARCHAR,
    "country" VARCHAR,
    PRIMARY KEY ("id")
);

CREATE TABLE "orders" (
    "id" BIGINT NOT NULL,
    "customer_id" INTEGER,
    "total" DECIMAL(10, 2),
    "placed_at" TIMESTAMP,
    PRIMARY KEY ("id")
);

CREATE MATERIALIZED VIEW revenue_by_country AS
SELECT c.country, COUNT(*) AS order_count, SUM(o.total) AS revenue
FROM orders AS o JOIN customers AS c ON c.id = o.customer_id
GROUP BY c.country;
