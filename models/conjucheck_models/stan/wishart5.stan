// The precision matrix of vectors whose entries all have the known mean mu.
data {
  int<lower=0> N, D;
  array[N] vector[D] x;
  real mu;
  cov_matrix[D] W;
  real<lower=D - 1> nu;
}
parameters {
  cov_matrix[D] Lambda;
}
model {
  target += wishart_lpdf(Lambda | nu, W);
  target += multi_normal_prec_lpdf(x | rep_vector(mu, D), Lambda);
}
