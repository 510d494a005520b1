// An ASP.NET service on loopback. It prints its port.
using System;
using System.Linq;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

var products = Enumerable.Range(0, 2000).Select(id => new Product(id, $"product {id * 7919 % 2003}", id % 97)).ToList();
var builder = WebApplication.CreateBuilder();
builder.Logging.ClearProviders();
builder.WebHost.UseUrls("http://127.0.0.1:0");
var application = builder.Build();
application.MapGet("/search/{word}", (string word) => products
    .Where(product => product.Name.Contains(word))
    .OrderBy(product => product.Name)
    .GroupBy(product => product.Price % 10)
    .ToDictionary(group => group.Key, group => group.Take(20)));
application.Start();
Console.WriteLine($"port {new Uri(application.Urls.Single()).Port}\nready");
application.WaitForShutdown();

record Product(int Id, string Name, decimal Price);
