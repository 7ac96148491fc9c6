// A count for each category.
data {
  int<lower=2> K;
  array[K] int<lower=0> counts;
  vector<lower=0>[K] alpha;
}
parameters {
  simplex[K] pi;
}
model {
  target += dirichlet_lpdf(pi | alpha);
  target += multinomial_lpmf(counts | pi);
}
